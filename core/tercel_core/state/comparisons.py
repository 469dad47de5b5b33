"""Finds the results on which two versions can be compared: validation's, or two evaluations'."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise

from pydantic import Field

from tercel_core.analysis.comparison import Comparison, compare, shared_samples
from tercel_core.analysis.left_out import Side, differing_classes, differing_score, left_out
from tercel_core.errors import Conflict, InvalidInput, NotFound, listing
from tercel_core.spec.results import Finding, Notice, Scores
from tercel_core.spec.serving import RESULTS_FILE, Results
from tercel_core.state.jobs import jobs, subjects
from tercel_core.state.models.versions import VersionFiles
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.storage.store import Store
from tercel_core.state.tables import Job, ModelVersion

# Of each version, the newest are searched for the same samples.
MOST_EVALUATIONS = 20


class Compared(Comparison):
    versions: tuple[int, int] = Field(description="a and b.")
    scored_on: str = Field(examples=["validation", "evaluations on field-photos"])
    evaluations: tuple[str, str] | None = Field(description="The jobs that scored a and b.")
    warnings: list[Finding | Notice] = Field(
        description="What is left out, and why a score is not the version's own."
    )


def compare_versions(
    service: Service, a: ModelVersion, b: ModelVersion, on: str | None = None
) -> Compared:
    """`on` is an evaluation of either. Without, validation comes first, then b's evaluations."""
    if a.task != b.task:
        raise Conflict(
            "not_comparable",
            f"Version {a.version} is for {a.task} and version {b.version} for {b.task}.",
        )
    found = None if on else _on_validation(service.store, a, b)
    if found := found or _on_evaluations(service, a, b, on):
        return found
    raise Conflict(
        "not_comparable",
        f"Versions {a.version} and {b.version} were scored on no common sample"
        f"{' there' if on else ''}. Evaluate both on the same data, with images that neither was "
        "trained on, and compare again.",
    )


def incomparable_scores(versions: list[ModelVersion]) -> list[Notice]:
    """A warning for a list of the versions' own scores."""
    pairs = pairwise(versions)
    changes = [new.version for old, new in pairs if old.data_revision != new.data_revision]
    if not changes:
        return []
    detail = (
        "Each version's scores are from the samples and labels that it had then, and the data "
        f"changed with version{'s' * (len(changes) > 1)} {listing(changes, 8)}. Go by a "
        "comparison, which scores two versions on the same."
    )
    return [Notice(code="data_differs", detail=detail)]


def _on_validation(store: Store, a: ModelVersion, b: ModelVersion) -> Compared | None:
    """On the largest set of samples on which both were scored, against the same labels."""
    files_a, files_b = VersionFiles.of(a), VersionFiles.of(b)
    own_a, own_b = _read(store, files_a.results()), _read(store, files_b.results())
    options = [
        (_read(store, files_b.results(a.version)), own_b),
        (own_a, _read(store, files_a.results(b.version))),
        (own_a, own_b),
    ]
    pairs = [(x, y) for x, y in options if x and y and _shared(x, y)]
    if not pairs:
        return None
    sides = _side(a, own_a, a.metrics.get("val")), _side(b, own_b, b.metrics.get("val"))
    return _compared(*max(pairs, key=lambda pair: _shared(*pair)), *sides, "validation", None)


def _on_evaluations(
    service: Service, a: ModelVersion, b: ModelVersion, on: str | None
) -> Compared | None:
    """They are paired by their samples' content, so each may have had its own upload."""
    read = cache(partial(_read, service.store))

    def scored(found: list[Job]) -> Iterator[tuple[Job, Results]]:
        for job in found:
            if results := read(f"{attempt_key(job.id, job.attempt)}/{RESULTS_FILE}"):
                yield job, results

    of_a, of_b = _evaluations(service, a, b, on)
    pairs: list[tuple[Job, Results, Job, Results]] = []
    for job_b, y in scored(of_b):
        pairs += [(job_a, x, job_b, y) for job_a, x in scored(of_a) if _shared(x, y)]
        if pairs and not on:  # Unless one was named, b's newest that can be paired is used.
            break
    if not pairs:
        return None
    job_a, x, job_b, y = max(pairs, key=lambda pair: _likeness(pair[1], pair[3]))
    split = job_b.spec["split"]
    with service.database.read() as session:
        data = subjects.dataset_name(session, job_b)
    scored_on = "evaluations on " + (data if split == "all" else f"the {split} split of {data}")
    side_a = _side(a, x, job_a.metrics.get(job_a.spec["split"]))
    side_b = _side(b, y, job_b.metrics.get(split))
    return _compared(x, y, side_a, side_b, scored_on, (job_a.id, job_b.id))


def _evaluations(
    service: Service, a: ModelVersion, b: ModelVersion, on: str | None
) -> tuple[list[Job], list[Job]]:
    with service.database.read() as session:
        chosen = jobs.get(session, on) if on else None

        def of(version: ModelVersion) -> list[Job]:
            wanted = [Job.kind == "evaluate", subjects.is_of_model(version.name, version.version)]
            if chosen and (own := jobs.newest(session, None, 1, None, *wanted, Job.id == on)):
                return own
            ended = Job.status.in_(("succeeded", "failed"))  # It may only have missed `require`.
            return jobs.newest(session, None, MOST_EVALUATIONS, None, *wanted, ended)

        of_a, of_b = of(a), of(b)
    if chosen and chosen.id not in [job.id for job in of_a + of_b]:
        raise InvalidInput(
            "invalid_request", f"on: name an evaluation of version {a.version} or {b.version}."
        )
    return of_a, of_b


def _compared(
    x: Results, y: Results, a: Side, b: Side, scored_on: str, evaluations: tuple[str, str] | None
) -> Compared:
    found, rows = compare(x, y), [row for _, row in shared_samples(x, y)]
    return Compared(
        **dict(found),
        versions=(a.version, b.version),
        scored_on=scored_on,
        evaluations=evaluations,
        warnings=[
            *differing_score(a, found.a, rows),
            *differing_score(b, found.b, rows),
            *differing_classes(a, b),
            *left_out(a, b, rows),
        ],
    )


def _side(version: ModelVersion, own: Results | None, scores: Scores | None) -> Side:
    score = scores.get(own.metric) if own and scores else None
    return Side(version.version, version.classes, own, score)


def _likeness(x: Results, y: Results) -> tuple[int, int]:
    """The most samples in common, and then the fewest beside them."""
    return _shared(x, y), -len(x.samples) - len(y.samples)


def _shared(x: Results, y: Results) -> int:
    return len(shared_samples(x, y)) if x.metric == y.metric else 0


def _read(store: Store, key: str) -> Results | None:
    with suppress(NotFound):
        return Results.model_validate_json(store.read(key).whole())
    return None
