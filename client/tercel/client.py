"""A thin client: most methods are a route, and return its JSON."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Unpack, cast

from tercel import shapes
from tercel.connection import ApiError, Connection, despite_breaks, route
from tercel.packing import packed
from tercel.shapes import Json

FINISHED = ("succeeded", "failed", "cancelled")
FILES_PER_REQUEST, BYTES_PER_REQUEST = 64, 2**24
DECISIONS_PER_REQUEST = 2000
# A request that takes longer than this to answer a look is taken to be lost.
LOOK_SECONDS = 30


class Client(Connection):
    def submit(self, spec: Json, patience: float = 0) -> shapes.Job:
        """It tries for `patience` seconds to reach the service, and never queues the job twice."""
        return self._queue("/jobs", spec, patience)

    def job(self, job_id: str) -> shapes.Job:
        return cast(shapes.Job, self._call("GET", route("jobs", job_id), timeout=LOOK_SECONDS))

    def jobs(self) -> shapes.Page[shapes.Job]:
        """The newest hundred."""
        return cast(shapes.Page[shapes.Job], self._call("GET", "/jobs"))

    def watch(
        self, job_id: str, interval: float = 0.5, patience: float = 600
    ) -> Iterator[shapes.Job]:
        """The job, again and again until it has ended. It waits out a restart of the service."""
        while True:
            yield (job := despite_breaks(partial(self.job, job_id), patience))
            if job["status"] in FINISHED:
                return
            time.sleep(interval)

    def wait(self, job_id: str) -> shapes.Job:
        return next(job for job in self.watch(job_id) if job["status"] in FINISHED)

    def control(self, job_id: str, action: Literal["cancel", "stop", "resume"]) -> shapes.Job:
        return cast(shapes.Job, self._call("POST", route("jobs", job_id, action)))

    def delete_job(self, job_id: str) -> None:
        self._call("DELETE", route("jobs", job_id))

    def samples(self, job_id: str, split: str = "all") -> list[shapes.Sample]:
        return list(self._each(route("jobs", job_id, "samples"), split=split, limit=10_000))

    def metrics(self, job_id: str) -> list[shapes.MetricRow]:
        return list(self._each(route("jobs", job_id, "metrics")))

    def logs(self, job_id: str) -> str:
        return self.fetch(route("jobs", job_id, "logs")).decode(errors="replace")

    def bad_cases(
        self, job_id: str, **wanted: Unpack[shapes.CaseFilter]
    ) -> Iterator[shapes.BadCase]:
        """The worst first, fetched as they are needed."""
        query = {"class": wanted.pop("label", None), **wanted}
        return self._each(route("jobs", job_id, "bad-cases"), **query)

    def label_issues(self, job_id: str) -> Iterator[shapes.LabelIssue]:
        return self._each(route("jobs", job_id, "label-issues"))

    def upload(
        self, path: Path | str, on_progress: Callable[[float], object] | None = None
    ) -> shapes.Dataset:
        """A folder, an archive or a parquet file. `on_progress` hears the share that is sent."""
        with packed(Path(path), on_progress) as named_file:
            return cast(shapes.Dataset, self._call("POST", "/datasets", files={"file": named_file}))

    def add_dataset(self, source: Json) -> shapes.Dataset:
        return cast(shapes.Dataset, self._call("POST", "/datasets", json=source))

    def dataset(self, dataset_id: str, wait: bool = False) -> shapes.Dataset:
        """With `wait`, once its check has ended."""
        while True:
            found: shapes.Dataset = self._call("GET", route("datasets", dataset_id))
            if found["status"] != "checking" or not wait:
                return found
            time.sleep(0.2)

    def dataset_of(self, job_id: str) -> shapes.Dataset:
        """The data set that takes the job's corrections."""
        return cast(shapes.Dataset, self._call("POST", route("jobs", job_id, "dataset")))

    def correct(self, dataset_id: str, decisions: Iterable[shapes.Decision]) -> shapes.Revised:
        """Each 2,000 decisions make a revision."""
        every, path = list(decisions), route("datasets", dataset_id, "corrections")
        revised = shapes.Revised(revision=self.dataset(dataset_id)["revision"], corrections=[])
        for start in range(0, len(every), DECISIONS_PER_REQUEST):
            part = self._call("POST", path, json=every[start : start + DECISIONS_PER_REQUEST])
            revised["revision"] = part["revision"]
            revised["corrections"] += part["corrections"]
        return revised

    def corrections(self, dataset_id: str) -> list[shapes.Correction]:
        return list(self._each(route("datasets", dataset_id, "corrections")))

    def undo(self, dataset_id: str, correction_id: int) -> shapes.Revised:
        path = route("datasets", dataset_id, "corrections", correction_id)
        return cast(shapes.Revised, self._call("DELETE", path))

    def retrain(self, job_id: str, max_minutes: float | None = None) -> shapes.Job:
        return self._queue(route("jobs", job_id, "retrain"), {"max_minutes": max_minutes}, 0)

    def model(self, name: str) -> shapes.Model:
        return cast(shapes.Model, self._call("GET", route("models", name)))

    def models(self) -> shapes.Page[shapes.Model]:
        return {"items": list(self._each("/models")), "next": None}

    def compare(self, name: str, a: int | None = None, b: int | None = None) -> shapes.Comparison:
        found = self._call("GET", route("models", name, "compare"), params={"a": a, "b": b})
        return cast(shapes.Comparison, found)

    def promote(self, name: str, version: int) -> shapes.Model:
        path = route("models", name, "promote")
        return cast(shapes.Model, self._call("POST", path, json={"version": version}))

    def rollback(self, name: str) -> shapes.Model:
        return cast(shapes.Model, self._call("POST", route("models", name, "rollback")))

    def export(
        self,
        name: str,
        version: int,
        target: Path | str,
        format: Literal["onnx", "bundle"] = "bundle",
    ) -> None:
        self.download(route("models", name, "versions", version, "export"), target, format=format)

    def import_model(self, bundle: Path | str, name: str | None = None) -> shapes.Version:
        with Path(bundle).open("rb") as file:
            added = self._call(
                "POST", "/models/import", params={"name": name}, files={"file": file}
            )
        return cast(shapes.Version, added)

    def predict(
        self,
        model: str,
        files: Sequence[Path | str],
        min_score: float | None = None,
        mode: Literal["exact", "fast"] = "exact",
    ) -> shapes.Predictions:
        """Any number of files; they are sent in several requests, all to the same model."""
        answer = shapes.Predictions(model={}, predictions=[])
        groups = list(_in_requests(map(Path, files)))
        for paths in groups:
            query = {
                "model": answer["model"].get("job_id", model),
                "min_score": min_score,
                "mode": mode,
            }
            parts = [("files", (_sendable(path.name), path.read_bytes())) for path in paths]
            try:
                part = self._call("POST", "/predict", params=query, files=parts)
            except ApiError as error:
                # A request with no readable file is refused, and must not cost the others' answers.
                if len(groups) == 1 or not error.code.startswith(
                    ("unreadable", "image_", "volume_")
                ):
                    raise
                failure = shapes.Notice(code=error.code, detail=error.detail)
                failed = [shapes.Prediction(filename=path.name, error=failure) for path in paths]
                part = {"model": answer["model"], "predictions": failed}
            answer["model"] = part["model"]
            answer["predictions"] += part["predictions"]
        return answer

    def _queue(self, path: str, body: Json, patience: float) -> shapes.Job:
        post = partial(
            self._call, "POST", path, json=body, headers={"Idempotency-Key": uuid.uuid4().hex}
        )
        return cast(shapes.Job, despite_breaks(post, patience))


def _in_requests(paths: Iterable[Path]) -> Iterator[list[Path]]:
    group: list[Path] = []
    size = 0
    for path in paths:
        own = path.stat().st_size
        if group and (len(group) == FILES_PER_REQUEST or size + own > BYTES_PER_REQUEST):
            yield group
            group, size = [], 0
        group.append(path)
        size += own
    yield from [group] * bool(group)


def _sendable(name: str) -> str:
    return name.encode(errors="replace").decode()
