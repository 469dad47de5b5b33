"""Follows one attempt's events and hands them to a mirror."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from tercel_core.errors import NotFound, Unavailable
from tercel_core.spec.results import BadCase, scalars
from tercel_core.state import history, jobs, registry
from tercel_core.state.claims import Claim
from tercel_core.state.recording import key_of_url
from tercel_core.state.store import Store
from tercel_core.state.tables import CLAIMED, JobEvent, Json
from tercel_worker.mirrors.base import Mirror
from tercel_worker.patience import despite_outages

POLL_SECONDS = 0.5
EVENTS_PER_READ = 500


class Relay:
    def __init__(self, held: Claim, store: Store, on_headway: Callable[[], None]) -> None:
        self._held, self._store, self._on_headway = held, store, on_headway
        self._step = self._cursor = 0

    def run(self, mirror: Mirror) -> None:
        for event in self._events():
            if event["type"] == "status" and event["status"] not in CLAIMED:
                if event["status"] == "succeeded":
                    self._hand_over_model(mirror)
                mirror.finish(succeeded=event["status"] == "succeeded")
                return
            self._hand_over(event, mirror)

    def _events(self) -> Iterator[Json]:
        begun = False
        while True:
            batch = despite_outages(self._read)
            for event in batch:
                self._cursor = event.number
                begun = begun or event.data.get("attempt") == self._held.attempt
                self._on_headway()
                if begun:
                    yield event.data
            if not batch:
                time.sleep(POLL_SECONDS)

    def _read(self) -> list[JobEvent]:
        self._on_headway()
        with self._held.database.read() as session:
            job = jobs.get(session, self._held.job_id)
            return history.events_after(session, job.id, self._cursor, EVENTS_PER_READ)

    def _hand_over(self, event: Json, mirror: Mirror) -> None:
        match event["type"]:
            case "resolved":
                mirror.configure(event["spec"])
            case "resumed":
                mirror.resume(event["step"])
            case "metrics":
                self._step = event["step"]
                mirror.scalars(_prefixed(event["split"], event["values"]), self._step)
            case "preview":
                caption = f"step {event['step']}"
                self._show("preview", {event["image_url"]: caption}, event["step"], mirror)
            case "best":
                self._show("bad_cases", _captions(event), event["best"]["step"], mirror)
            case "scores":
                mirror.scalars(_prefixed(f"final_{event['split']}", event["scores"]), self._step)
                self._show("bad_cases", _captions(event), self._step, mirror)

    def _hand_over_model(self, mirror: Mirror) -> None:
        with self._held.database.read() as session:
            job = jobs.get(session, self._held.job_id)
            if job.kind != "train":
                return
            bundle = registry.resolve(session, job.id).bundle
        mirror.keep_model(self._store.fetch(bundle))

    def _show(self, name: str, captions: dict[str, str], step: int, mirror: Mirror) -> None:
        # A mirror that lags finds the pictures of superseded checkpoints gone.
        with suppress(FileNotFoundError, NotFound, Unavailable):
            pictures = [
                (self._store.fetch(key_of_url(self._held.job_id, url)), caption)
                for url, caption in captions.items()
            ]
            if pictures:
                mirror.pictures(name, pictures, step)


def _prefixed(prefix: str, scores: Json) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in scalars(scores).items()}


def _captions(event: Json) -> dict[str, str]:
    return {case["image_url"]: BadCase(**case).caption() for case in event["bad_cases"] or []}
