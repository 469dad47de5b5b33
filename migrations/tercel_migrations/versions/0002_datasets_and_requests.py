"""Data sets move from the rows of their checks to a table, and each job gets its request."""

import hashlib
import json
from itertools import combinations
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)
Json = dict[str, Any]
# Resolving a spec left these fields of `train` as they were requested.
NEVER_INFERRED = {"max_minutes", "patience", "seed", "devices", "momentum", "nesterov", "final_lr"}
# A resolved spec does not say whether these fields were requested or inferred. The hash does.
OFTEN_REQUESTED = {
    None: ("name", "task", "classes", "split"),
    "dataset": ("split", "revision", "mask_values"),
    "network": ("backbone", "pretrained"),
    "train": ("epochs", "batch_size", "image_size", "lr", "precision"),
}


def upgrade() -> None:
    datasets = op.create_table(
        "datasets",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("name", "check_id")),
        *(sa.Column(name, sa.String) for name in ("parent_id", "task", "samples")),
        sa.Column("source", sa.JSON, nullable=False),
        *(sa.Column(name, sa.JSON) for name in ("classes", "report")),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("checked_at", TIME),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.add_column("jobs", sa.Column("request", sa.JSON))
    connection = op.get_bind()
    jobs = sa.Table("jobs", sa.MetaData(), autoload_with=connection)
    reports = {
        row.id: row.report for row in connection.execute(sa.select(jobs.c.id, jobs.c.report))
    }
    for number in connection.scalars(sa.select(jobs.c.number)).all():
        job = connection.execute(jobs.select().filter_by(number=number)).one()
        if job.kind in ("check", "dry_run"):
            connection.execute(datasets.insert().values(_dataset(job)))
            changes = {"request": job.spec, "dataset_id": job.id, "samples": None}
        else:
            changes = {"request": _request(job), "spec": _with_format(job, reports)}
        connection.execute(jobs.update().filter_by(number=number).values(changes))
    if connection.dialect.name == "postgresql":  # Its sequence ignores numbers that were given.
        op.execute("SELECT setval('datasets_number_seq', max(number)) FROM datasets")
    with op.batch_alter_table("jobs") as table:
        table.alter_column("request", nullable=False)
        table.alter_column("request_hash", nullable=True)
        table.drop_column("revision")
        table.drop_column("report")
    _label_confirmations(connection)


def _label_confirmations(connection: sa.Connection) -> None:
    """A `confirm` without a label now means the one in the files. One that was made after a job
    had trained on a `relabel` meant that label, so it gets it.
    """
    log, jobs, versions = (
        sa.Table(name, sa.MetaData(), autoload_with=connection)
        for name in ("corrections", "jobs", "model_versions")
    )
    # A version outlives its job.
    readings = connection.execute(
        sa.select(jobs.c.created_at, jobs.c.spec).where(jobs.c.samples.is_not(None))
    ).all()
    readings = [*readings, *connection.execute(sa.select(versions.c.created_at, versions.c.spec))]
    relabels: dict[tuple[str, str], list[sa.Row[Any]]] = {}
    for row in connection.execute(log.select().order_by(log.c.id)).all():
        earlier = relabels.setdefault((row.dataset_id, row.digest), [])
        if row.action == "relabel":
            earlier.append(row)
        elif row.action == "confirm" and earlier:
            sources = [spec["dataset"] for time, spec in readings if time < row.time]
            read = [s.get("revision") or 0 for s in sources if s.get("id") == row.dataset_id]
            shown = [
                relabel.label
                for relabel in earlier
                if relabel.revision <= max(read, default=0)
                and (relabel.undone_in is None or relabel.undone_in > row.revision)
            ]
            if shown:
                connection.execute(log.update().filter_by(id=row.id).values(label=shown[-1]))


def _dataset(job: sa.Row[Any]) -> Json:
    kept = ("number", "id", "name", "revision", "report", "samples", "created_at")
    return {name: getattr(job, name) for name in kept} | {
        "source": _source(job),
        "task": job.spec.get("task"),
        "classes": job.spec.get("classes"),
        "parent_id": job.dataset_id,
        "check_id": job.id,
        "checked_at": job.finished_at if job.report else None,
    }


def _source(job: sa.Row[Any]) -> Json:
    """Its report's split was drawn without grouping related samples, and so stays."""
    source: Json = job.spec["dataset"]
    if not job.report:
        return source
    return source | {"split": source.get("split", {}) | {"auto_group": False}}


def _with_format(job: sa.Row[Any], reports: dict[str, Json]) -> Json:
    """A job goes on reading its data as it did, or as its data set's report says."""
    spec: Json = job.spec
    source, report = spec["dataset"], reports.get(spec["dataset"].get("id"))
    if job.kind == "predict" or (job.classes is None and "id" not in source):
        return spec
    is_plain = not {"table", "label_column"} & source.keys()
    is_as_checked = report and job.classes is None and job.task in (None, report["task"])
    format = report["format"] if report and is_as_checked and is_plain else "first_match"
    return spec | {"dataset": source | {"format": format}}


def _request(job: sa.Row[Any]) -> Json:
    """The part of the stored spec that has the request's hash, or else the stored spec."""
    spec: Json = job.spec
    optional = [
        (section, name)
        for section, names in OFTEN_REQUESTED.items()
        for name in names
        if name in (spec.get(section, {}) if section else spec)
    ]
    for count in range(len(optional) + 1):
        for omitted in combinations(optional, len(optional) - count):
            request = _without(spec, omitted)
            text = json.dumps(request, sort_keys=True)
            if hashlib.sha256(text.encode()).hexdigest().startswith(job.request_hash):
                return request
    if job.kind != "train" or job.classes is None:
        return spec
    # These two follow the hardware of the worker that resolved the spec.
    train = {k: v for k, v in spec["train"].items() if k not in ("precision", "loader_workers")}
    return spec | {"train": train}


def _without(spec: Json, omitted: tuple[tuple[str | None, str], ...]) -> Json:
    """The spec as it was hashed, if its request named no field that is omitted or rarely given."""
    request = spec | {"dataset": dict(spec["dataset"])}
    if "train" in spec:
        for section in ("network", "train"):
            kept = NEVER_INFERRED.union(OFTEN_REQUESTED[section])
            request[section] = {k: v for k, v in spec[section].items() if k in kept}
    for part, name in omitted:
        del (request[part] if part else request)[name]
    if "train" in spec:
        request["train"] = {"accumulation": 1, "augment": {}, "precision": "auto"} | request[
            "train"
        ]
    return request
