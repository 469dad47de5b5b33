"""Follows one attempt's events and hands them to a tracker."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tercel_core.errors import NotFound, Unavailable
from tercel_core.spec.results import MODEL_FILE, BadCase, scalars
from tercel_core.state.jobs import history, jobs
from tercel_core.state.jobs.claims import Claim
from tercel_core.state.jobs.recording import key_of_url
from tercel_core.state.models import registry
from tercel_core.state.models.model_files import copy_whole
from tercel_core.state.storage.store import Store
from tercel_core.state.tables import CLAIMED, PUBLISHING_KINDS, JobEvent, Json
from tercel_worker.retries import retry_outages
from tercel_worker.trackers.base import Tracker

POLL_SECONDS = 0.5
EVENTS_PER_READ = 500


class Relay:
    def __init__(self, held: Claim, store: Store, on_headway: Callable[[], None]) -> None:
        self._held, self._store, self._on_headway = held, store, on_headway
        self._step = self._cursor = 0
        self._monitor, self._candidates = "", list[Json]()

    def run(self, tracker: Tracker) -> None:
        for event in self._events():
            if event["type"] == "status" and event["status"] not in CLAIMED:
                self._hand_over_candidates(tracker)
                if event["status"] == "succeeded":
                    self._hand_over_model(tracker)
                tracker.finish(succeeded=event["status"] == "succeeded")
                return
            self._hand_over(event, tracker)

    def _events(self) -> Iterator[Json]:
        begun = False
        while True:
            batch = retry_outages(self._read)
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

    def _hand_over(self, event: Json, tracker: Tracker) -> None:
        match event["type"]:
            case "resolved":
                self._monitor = event["spec"].get("train", {}).get("monitor", "")
                tracker.configure(event["spec"])
            case "candidates":
                self._candidates = event["candidates"]
            case "resumed":
                tracker.resume(event["step"])
            case "metrics":
                self._step = event["step"]
                values = _prefixed(event["split"], event["values"])
                if len(self._candidates) > 1:  # Its curve shows where each one begins.
                    values["search/candidate"] = len(self._candidates)
                tracker.scalars(values, self._step)
            case "preview":
                caption = f"step {event['step']}"
                self._show("preview", {event["image_url"]: caption}, event["step"], tracker)
            case "best":
                self._show("bad_cases", _captions(event), event["best"]["step"], tracker)
            case "scores":
                tracker.scalars(_prefixed(f"final_{event['split']}", event["scores"]), self._step)
                self._show("bad_cases", _captions(event), self._step, tracker)

    def _hand_over_candidates(self, tracker: Tracker) -> None:
        """Once, as the list changes with every new best checkpoint."""
        if len(self._candidates) < 2:
            return
        fields = ["latency_ms", "is_too_slow", "first_step", "chosen"]
        rows = [
            [number, each["name"], " + ".join(each["backbones"])]
            + [(each["val"] or {}).get(self._monitor)]
            + [each[field] for field in fields]
            for number, each in enumerate(self._candidates, 1)
        ]
        header = ["candidate", "name", "backbones", f"val/{self._monitor}", *fields]
        tracker.table("candidates", header, rows, self._step)

    def _hand_over_model(self, tracker: Tracker) -> None:
        with self._held.database.read() as session:
            job = jobs.get(session, self._held.job_id)
            if job.kind not in PUBLISHING_KINDS:
                return
            source = registry.resolve(session, job.id)

        def fetch() -> Path:
            copy_whole(self._store, source, bundle := Path(folder, MODEL_FILE))
            return bundle

        with tempfile.TemporaryDirectory(prefix="tercel-") as folder:
            tracker.keep_model(fetch)

    def _show(self, name: str, captions: dict[str, str], step: int, tracker: Tracker) -> None:
        # A tracker that lags finds the pictures of superseded checkpoints gone.
        with suppress(FileNotFoundError, NotFound, Unavailable):
            pictures = [
                (self._store.fetch(key_of_url(self._held.job_id, url)), caption)
                for url, caption in captions.items()
            ]
            if pictures:
                tracker.pictures(name, pictures, step)


def _prefixed(prefix: str, scores: Json) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in scalars(scores).items()}


def _captions(event: Json) -> dict[str, str]:
    return {case["image_url"]: BadCase(**case).caption() for case in event["bad_cases"] or []}
