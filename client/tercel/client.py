"""A thin client: most methods are a route, and return its JSON."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Unpack, cast

from tercel import shapes
from tercel.connection import ApiError, Connection, route, with_retries
from tercel.packing import packed, utf8_name
from tercel.shapes import Json

FINISHED = ("succeeded", "failed", "cancelled")
FILES_PER_REQUEST, BYTES_PER_REQUEST = 64, 2**24
DECISIONS_PER_REQUEST = 2000
FILE_ERRORS = ("unreadable", "image_", "volume_")
# What a part of a series, or a part of a case's channels, is refused with.
PART_ERRORS = ("irregular_series", "wrong_input_kind")
POLL_TIMEOUT = 30


class _ScanWasCut(Exception):
    """The service has joined files, and others of their scan may be in another request."""


class Client(Connection):
    def submit(self, spec: Json, patience: float = 0) -> shapes.Job:
        """Retries for `patience` seconds if the service is down; the job is queued only once."""
        return self._queue("/jobs", spec, patience)

    def job(self, job_id: str) -> shapes.Job:
        return cast(shapes.Job, self._call("GET", route("jobs", job_id), timeout=POLL_TIMEOUT))

    def jobs(
        self,
        kind: str | None = None,
        model: str | None = None,
        dataset: str | None = None,
        search: str | None = None,
        tags: Sequence[str] = (),
    ) -> shapes.Page[shapes.Job]:
        """The newest hundred; of a kind, of a model's name, or on a data set's id."""
        wanted = {"kind": kind, "model": model, "dataset": dataset, "q": search, "tag": list(tags)}
        return cast(shapes.Page[shapes.Job], self._call("GET", "/jobs", params=wanted))

    def watch(
        self, job_id: str, interval: float = 0.5, patience: float = 600
    ) -> Iterator[shapes.Job]:
        """Polls the job until it has ended, also through a restart of the service."""
        while True:
            yield (job := with_retries(partial(self.job, job_id), patience))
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

    def trials(self, job_id: str) -> list[shapes.Trial]:
        return list(self._each(route("jobs", job_id, "trials")))

    def logs(self, job_id: str) -> str:
        return self.fetch(route("jobs", job_id, "logs")).decode(errors="replace")

    def bad_cases(
        self, job_id: str, **wanted: Unpack[shapes.CaseFilter]
    ) -> Iterator[shapes.BadCase]:
        """The worst first, fetched as they are needed. `label` is the route's `class`."""
        query = {"class": wanted.pop("label", None), **wanted}
        return self._each(route("jobs", job_id, "bad-cases"), **query)

    def label_issues(self, job_id: str) -> Iterator[shapes.LabelIssue]:
        return self._each(route("jobs", job_id, "label-issues"))

    def upload(
        self,
        path: Path | str,
        on_progress: Callable[[float], object] | None = None,
        settings: Json | None = None,
    ) -> shapes.Dataset:
        """A folder, an archive or a parquet file. `on_progress` gets the share sent so far."""
        with packed(Path(path), on_progress) as named_file:
            form = {"files": {"file": named_file}, "data": {"spec": json.dumps(settings or {})}}
            return cast(shapes.Dataset, self._call("POST", "/datasets", **form))

    def add_dataset(self, source: Json) -> shapes.Dataset:
        return cast(shapes.Dataset, self._call("POST", "/datasets", json=source))

    def dataset(self, dataset_id: str, wait: bool = False) -> shapes.Dataset:
        """With `wait`, once its check has ended."""
        while True:
            found: shapes.Dataset = self._call("GET", route("datasets", dataset_id))
            if found["status"] != "checking" or not wait:
                return found
            time.sleep(0.2)

    def check_again(self, dataset_id: str, settings: Json | None = None) -> shapes.Dataset:
        """`settings` are fields such as `format`. None as a value takes one back."""
        path = route("datasets", dataset_id, "check")
        return cast(shapes.Dataset, self._call("POST", path, json=settings or {}))

    def add_samples(
        self, dataset_id: str, source: Path | str | Json, settings: Json | None = None
    ) -> shapes.Dataset:
        """Uploads a folder, an archive or an image; or names a source, as `add_dataset` does."""
        path = route("datasets", dataset_id, "samples")
        if isinstance(source, dict):
            return cast(shapes.Dataset, self._call("POST", path, json=source | (settings or {})))
        with packed(Path(source), None) as named_file:
            form = {"files": {"files": named_file}, "data": {"spec": json.dumps(settings or {})}}
            return cast(shapes.Dataset, self._call("POST", path, **form))

    def add_classes(self, dataset_id: str, classes: Sequence[str]) -> shapes.Dataset:
        path = route("datasets", dataset_id, "classes")
        return cast(shapes.Dataset, self._call("POST", path, json={"classes": list(classes)}))

    def queue(
        self,
        dataset_id: str,
        limit: int = 24,
        labeller: str | None = None,
        wait: float | None = None,
    ) -> shapes.Queue:
        """`wait` is in seconds, for a ranking that has learnt from the latest labels."""
        query = {"limit": limit, "labeller": labeller, "wait": wait}
        return cast(
            shapes.Queue, self._call("GET", route("datasets", dataset_id, "queue"), params=query)
        )

    def export_queue(
        self, dataset_id: str, target: Path | str, format: str, limit: int = 100
    ) -> None:
        """`format` is cvat or label_studio."""
        path = route("datasets", dataset_id, "queue", "export")
        self.download(path, target, format=format, limit=limit)

    def import_labels(
        self, dataset_id: str, export: Path | str, reviewed: bool = False
    ) -> shapes.Imported:
        with Path(export).open("rb") as file:
            options = {"params": {"reviewed": reviewed}, "files": {"file": file}}
            path = route("datasets", dataset_id, "queue", "import")
            return cast(shapes.Imported, self._call("POST", path, **options))

    def delete_dataset(self, dataset_id: str) -> None:
        self._call("DELETE", route("datasets", dataset_id))

    def dataset_samples(
        self, dataset_id: str, **wanted: Unpack[shapes.SampleFilter]
    ) -> Iterator[shapes.DatasetSample]:
        """As they were read, with corrections applied. `fetch` gets their pictures."""
        return self._each(route("datasets", dataset_id, "samples"), **wanted)

    def findings(self, dataset_id: str, code: str | None = None) -> Iterator[shapes.AffectedFile]:
        """Every file that a finding is about, with its reason."""
        return self._each(route("datasets", dataset_id, "findings"), finding=code)

    def contact_sheet(
        self, dataset_id: str, target: Path | str, **wanted: Unpack[shapes.SampleFilter]
    ) -> None:
        self.download(route("datasets", dataset_id, "contact-sheet"), target, **wanted)

    def export_dataset(
        self,
        dataset_id: str,
        target: Path | str,
        format: str | None = None,
        revision: int | None = None,
    ) -> None:
        path = route("datasets", dataset_id, "export")
        self.download(path, target, format=format, revision=revision)

    def dataset_of(self, job_id: str) -> shapes.Dataset:
        """The data set that takes the job's corrections."""
        return cast(shapes.Dataset, self._call("POST", route("jobs", job_id, "dataset")))

    def correct(
        self,
        dataset_id: str,
        decisions: Iterable[shapes.Decision],
        expected_revision: int | None = None,
        shown_revision: int | None = None,
    ) -> shapes.Revised:
        """Each 2,000 decisions make a revision."""
        every, path = list(decisions), route("datasets", dataset_id, "corrections")
        seen = {"expected_revision": expected_revision, "shown_revision": shown_revision}
        revision = self.dataset(dataset_id)["revision"]
        revised = shapes.Revised(revision=revision, corrections=[], unchanged=0)
        for start in range(0, len(every), DECISIONS_PER_REQUEST):
            body = {"corrections": every[start : start + DECISIONS_PER_REQUEST], **seen}
            part = self._call("POST", path, json=body)
            revised["revision"] = part["revision"]
            revised["corrections"] += part["corrections"]
            revised["unchanged"] += part["unchanged"]
        return revised

    def accept_suggestions(
        self,
        job_id: str,
        min_score: float = 0,
        samples: Sequence[str] | None = None,
        expected_revision: int | None = None,
    ) -> shapes.Revised:
        """Accepts the job's suspect labels that are still undecided, as one revision."""
        body = {"min_score": min_score, "samples": samples, "expected_revision": expected_revision}
        path = route("jobs", job_id, "label-issues", "accept")
        return cast(shapes.Revised, self._call("POST", path, json=body))

    def corrections(self, dataset_id: str) -> list[shapes.Correction]:
        return list(self._each(route("datasets", dataset_id, "corrections")))

    def decisions(self, dataset_id: str) -> list[shapes.DecidedSample]:
        """The present state of each corrected sample."""
        return list(self._each(route("datasets", dataset_id, "decisions"), limit=10_000))

    def undo(
        self, dataset_id: str, correction_id: int, expected_revision: int | None = None
    ) -> shapes.Revised:
        path = route("datasets", dataset_id, "corrections", correction_id)
        query = {"expected_revision": expected_revision}
        return cast(shapes.Revised, self._call("DELETE", path, params=query))

    def undo_revision(
        self, dataset_id: str, revision: int | None = None, expected_revision: int | None = None
    ) -> shapes.Revised:
        """Takes back all that one revision decided; by default the latest that still holds."""
        body = {"revision": revision, "expected_revision": expected_revision}
        path = route("datasets", dataset_id, "undo")
        return cast(shapes.Revised, self._call("POST", path, json=body))

    def retrain(self, job_id: str, max_minutes: float | None = None) -> shapes.Job:
        return self._queue(route("jobs", job_id, "retrain"), {"max_minutes": max_minutes}, 0)

    def disk(self, prune: bool = False) -> shapes.DiskUsage:
        asked = ("POST", "/disk/prune") if prune else ("GET", "/disk")
        return cast(shapes.DiskUsage, self._call(*asked))

    def tasks(self) -> shapes.Page[shapes.Task]:
        return {"items": list(self._each("/tasks")), "next": None}

    def model(self, name: str) -> shapes.Model:
        return cast(shapes.Model, self._call("GET", route("models", name)))

    def models(
        self, search: str | None = None, tags: Sequence[str] = ()
    ) -> shapes.Page[shapes.Model]:
        return {"items": list(self._each("/models", q=search, tag=list(tags))), "next": None}

    def rename(self, name: str, new_name: str) -> shapes.Model:
        body = {"name": new_name}
        return cast(shapes.Model, self._call("PATCH", route("models", name), json=body))

    def note(
        self, address: str, notes: str | None = None, tags: Sequence[str] | None = None
    ) -> Json:
        """`address` is a job's, a data set's or a version's, as in "/models/leaves/versions/3"."""
        body = {"notes": notes, "tags": None if tags is None else list(tags)}
        return cast(Json, self._call("PATCH", address, json=body))

    def version_job(self, name: str, version: int) -> shapes.Job:
        """Also if it is deleted, as do the next two."""
        return cast(
            shapes.Job, self._call("GET", route("models", name, "versions", version, "job"))
        )

    def version_metrics(self, name: str, version: int) -> list[shapes.MetricRow]:
        return list(self._each(route("models", name, "versions", version, "metrics")))

    def retrain_version(
        self, name: str, version: int, max_minutes: float | None = None
    ) -> shapes.Job:
        address = route("models", name, "versions", version, "retrain")
        return self._queue(address, {"max_minutes": max_minutes}, 0)

    def compare(
        self, name: str, a: int | None = None, b: int | None = None, on: str | None = None
    ) -> shapes.Comparison:
        """`on` is the id of an evaluation of either version."""
        query = {"a": a, "b": b, "on": on}
        found = self._call("GET", route("models", name, "compare"), params=query)
        return cast(shapes.Comparison, found)

    def promote(
        self, name: str, version: int, expected_champion: int | None = None
    ) -> shapes.Model:
        body = {"version": version, "expected_champion": expected_champion}
        return cast(shapes.Model, self._call("POST", route("models", name, "promote"), json=body))

    def rollback(self, name: str, expected_champion: int | None = None) -> shapes.Model:
        body = {"expected_champion": expected_champion}
        return cast(shapes.Model, self._call("POST", route("models", name, "rollback"), json=body))

    def capture(self, name: str, settings: Json | None = None) -> shapes.Capture:
        """With `settings`, such as {"share": 0.1}, it changes them."""
        method = "PUT" if settings else "GET"
        return cast(
            shapes.Capture, self._call(method, route("models", name, "capture"), json=settings)
        )

    def drift(self, name: str) -> shapes.Drift:
        return cast(shapes.Drift, self._call("GET", route("models", name, "drift")))

    def delete_version(self, name: str, version: int) -> None:
        self._call("DELETE", route("models", name, "versions", version))

    def delete_model(self, name: str, expected_champion: int | None) -> None:
        """With all its versions. It is refused unless the champion's number is given."""
        self._call("DELETE", route("models", name), params={"expected_champion": expected_champion})

    def export(
        self,
        name: str,
        version: int,
        target: Path | str,
        format: Literal["onnx", "bundle"] = "bundle",
        precision: Literal["fp32", "int8"] = "fp32",
    ) -> None:
        address = route("models", name, "versions", version, "export")
        self.download(address, target, format=format, precision=precision)

    def import_model(self, bundle: Path | str, name: str | None = None) -> shapes.Version:
        with Path(bundle).open("rb") as file:
            options = {"params": {"name": name}, "files": {"file": file}}
            return cast(shapes.Version, self._call("POST", "/models/import", **options))

    def predict(
        self,
        model: str,
        files: Sequence[Path | str],
        min_score: float | None = None,
        mode: Literal["exact", "fast"] = "exact",
    ) -> shapes.Predictions:
        """Any number of files; they are sent in several requests, all to the same model.

        Files that turn out to be parts of one scan, as a DICOM series' are, go in one request.
        """
        groups = list(_batches(map(Path, files)))
        if groups[1:]:
            try:
                return self._predict(model, groups, min_score, mode)
            except ApiError as error:
                if error.code not in PART_ERRORS:
                    raise
            except _ScanWasCut:
                pass
            groups = [[path for paths in groups for path in paths]]
        return self._predict(model, groups, min_score, mode)

    def _predict(
        self, model: str, groups: list[list[Path]], min_score: float | None, mode: str
    ) -> shapes.Predictions:
        answer = shapes.Predictions(model={}, predictions=[])
        for paths in groups:
            pinned = answer["model"].get("job_id", model)
            query = {"model": pinned, "min_score": min_score, "mode": mode}
            parts = [("files", (utf8_name(path), path.read_bytes())) for path in paths]
            try:
                part = self._call("POST", "/predict", params=query, files=parts)
            except ApiError as error:
                # The service refuses a request with no readable file. Keep the others' answers.
                if len(groups) == 1 or not error.code.startswith(FILE_ERRORS):
                    raise
                failure = shapes.Notice(code=error.code, detail=error.detail)
                failed = [shapes.Prediction(filename=path.name, error=failure) for path in paths]
                part = {"model": answer["model"], "predictions": failed}
            if groups[1:] and len(part["predictions"]) < len(paths):
                raise _ScanWasCut
            answer["model"] = part["model"]
            answer["predictions"] += part["predictions"]
        return answer

    def _queue(self, path: str, body: Json, patience: float) -> shapes.Job:
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        post = partial(self._call, "POST", path, json=body, headers=headers)
        return cast(shapes.Job, with_retries(post, patience))


def _batches(paths: Iterable[Path]) -> Iterator[list[Path]]:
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
