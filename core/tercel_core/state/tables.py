"""The database's tables. A change here needs a migration, and a test compares the two."""

from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    Index,
    String,
    TypeDecorator,
    desc,
    false,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

Status = Literal["queued", "running", "cancelling", "succeeded", "failed", "cancelled"]
Change = Literal["automatic", "promotion", "rollback"]
Scope = Literal["read", "predict", "write"]
CLAIMED: tuple[Status, ...] = ("running", "cancelling")
FINISHED: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
# Work on data sets, which runs beside training and is not shown as jobs.
DRAWING_KINDS = ("pictures", "contact_sheet")
READING_KINDS = ("check", "refresh", "dry_run", "index", "export", "queue_export", "label_import")
EMBEDDING_KINDS, RANKING_KINDS = ("embed",), ("rank",)
LIGHT_KINDS = (*READING_KINDS, *DRAWING_KINDS, *EMBEDDING_KINDS, *RANKING_KINDS)
# A sweep's trials, a cross-validation's folds and a large prediction's shards are jobs too.
TRAINING_KINDS, PUBLISHING_KINDS = ("train", "sweep", "trial", "fold"), ("train", "sweep")
Json = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, and PostgreSQL answers in the connection's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        datetime: UtcTime,
        Json: JSON,
        list[Json]: JSON,
        list[str]: JSON,
        list[float]: JSON,
        Status: String,
        Scope: String,
        Change: String,
    }


class Noted:
    """What users have written on it."""

    notes: Mapped[str] = mapped_column(default="", server_default="")
    tags: Mapped[list[str]] = mapped_column(default=list, server_default="[]")


class Job(Noted, Base):
    """JSON columns are replaced whole: a change in place would not be saved."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index("jobs_by_status", "status", "number"),
        Index("jobs_by_urgency", "status", desc("priority"), "number"),
    )

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    name: Mapped[str]
    task: Mapped[str | None]
    status: Mapped[Status]
    request: Mapped[Json]
    spec: Mapped[Json]
    priority: Mapped[int] = mapped_column(default=0)
    devices: Mapped[int] = mapped_column(default=1)
    nodes: Mapped[int] = mapped_column(default=1, server_default="1")
    needs_gpu: Mapped[bool] = mapped_column(default=False, server_default=false())
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_hash: Mapped[str | None]  # Only in rows from database revision 0001.
    dataset_id: Mapped[str | None]

    parent_id: Mapped[str | None] = mapped_column(index=True)
    child: Mapped[Json | None]  # Its `number` among its siblings, and what its kind adds.
    # While this holds, no worker has the job or can take it.
    awaits_children: Mapped[bool] = mapped_column(default=False, server_default=false())
    sweep: Mapped[Json | None]
    cross_validation: Mapped[Json | None]
    rendezvous: Mapped[Json | None]  # Where this attempt's nodes meet.

    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    furthest_step: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_until: Mapped[datetime | None]
    stop_requested: Mapped[bool] = mapped_column(default=False)
    is_pruned: Mapped[bool] = mapped_column(default=False)
    # It is from a release that kept a succeeded job's checkpoints, so they go only if asked.
    keeps_files: Mapped[bool] = mapped_column(default=False, server_default=true())
    # Its files are gone, and only its model version still leads to it.
    is_deleted: Mapped[bool] = mapped_column(default=False, server_default=false())
    event_count: Mapped[int] = mapped_column(default=0)

    classes: Mapped[list[str] | None]
    splits: Mapped[Json | None]
    progress: Mapped[Json] = mapped_column(default=dict)
    metrics: Mapped[Json] = mapped_column(default=dict)
    best: Mapped[Json | None]
    candidates: Mapped[list[Json]] = mapped_column(default=list, server_default="[]")
    bundle: Mapped[str | None]
    samples: Mapped[str | None]
    bad_cases: Mapped[list[Json]] = mapped_column(default=list)
    review: Mapped[Json | None]
    output: Mapped[Json | None]
    verification: Mapped[Json | None]
    model: Mapped[Json | None]
    trackers: Mapped[Json] = mapped_column(default=dict)
    warnings: Mapped[list[Json]] = mapped_column(default=list)
    error: Mapped[Json | None]

    created_at: Mapped[datetime] = mapped_column(default=now)
    queued_at: Mapped[datetime | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class Node(Base):
    """A worker's offer to a job of several nodes. With a `number`, it has been taken up."""

    __tablename__ = "nodes"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    worker: Mapped[str] = mapped_column(primary_key=True)
    pool: Mapped[str]
    number: Mapped[int | None]
    lease_until: Mapped[datetime]


class JobEvent(Base):
    """Numbered per job, because a sequence's values can commit out of order."""

    __tablename__ = "job_events"
    __table_args__ = (Index("job_events_by_type", "job_id", "type", "number"),)

    job_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    type: Mapped[str]
    step: Mapped[int | None]
    data: Mapped[Json]
    time: Mapped[datetime] = mapped_column(default=now)


class Dataset(Noted, Base):
    """`check` is the latest job to read it. There is a report once that has succeeded."""

    __tablename__ = "datasets"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    source: Mapped[Json]  # A job's `dataset`, with the options for reading it.
    task: Mapped[str | None]
    classes: Mapped[list[str] | None]
    parent_id: Mapped[str | None]  # The data set whose files this one reads in another way.
    revision: Mapped[int] = mapped_column(default=0)  # Of its corrections and additions.
    # Whether images were captured or have expired since a check last began.
    has_new_captures: Mapped[bool] = mapped_column(default=False, server_default=false())
    report: Mapped[Json | None]
    samples: Mapped[str | None]
    checked_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    check_id: Mapped[str]
    # Joined, so that the check's status and the report come from the same snapshot.
    check: Mapped[Job] = relationship(
        primaryjoin="foreign(Dataset.check_id) == Job.id", lazy="joined", innerjoin=True
    )


class StoredCorrection(Base):
    __tablename__ = "corrections"

    id: Mapped[int] = mapped_column(primary_key=True)
    dataset_id: Mapped[str] = mapped_column(index=True)
    revision: Mapped[int]
    undone_in: Mapped[int | None]
    sample: Mapped[str]
    digest: Mapped[str]
    action: Mapped[str]
    label: Mapped[str | None]
    box: Mapped[list[float] | None]
    rle: Mapped[dict[str, Any] | None]
    value: Mapped[float | None]
    annotation: Mapped[Json | None]
    origin: Mapped[str | None]
    split: Mapped[str | None]
    time: Mapped[datetime] = mapped_column(default=now)


class StoredAddition(Base):
    """`source` is a job's `dataset`. Without one, only classes were added."""

    __tablename__ = "additions"

    dataset_id: Mapped[str] = mapped_column(primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    classes: Mapped[list[str]]
    source: Mapped[Json | None]
    is_upload: Mapped[bool]
    label: Mapped[str | None]
    source_classes: Mapped[list[str] | None]
    time: Mapped[datetime] = mapped_column(default=now)


class LabellingQueue(Base):
    """The keys of a data set's features and of its latest ranking, and what each was made from."""

    __tablename__ = "labelling_queues"

    dataset_id: Mapped[str] = mapped_column(primary_key=True)
    features: Mapped[str | None]
    embedded_check: Mapped[str | None]  # The check whose images all have features.
    ranking: Mapped[str | None]
    ranked_state: Mapped[Json | None]


class QueueHold(Base):
    """Keeps a queued sample from other labellers for a while."""

    __tablename__ = "queue_holds"

    dataset_id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    labeller: Mapped[str]
    until: Mapped[datetime]


class Capture(Base):
    __tablename__ = "captures"

    model: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str]
    settings: Mapped[Json]


class CapturedImage(Base):
    __tablename__ = "captured_images"

    dataset_id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    size: Mapped[int]
    model: Mapped[str]
    job_id: Mapped[str]  # Of the version that answered.
    reason: Mapped[str]
    doubt: Mapped[float] = mapped_column(Double)
    time: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime]


class DriftWindow(Base):
    """A few numbers for each of a version's latest requests, and what they come to."""

    __tablename__ = "drift_windows"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(index=True)
    signatures: Mapped[bytes]
    verdict: Mapped[Json]
    is_announced: Mapped[bool] = mapped_column(default=False)
    updated_at: Mapped[datetime]


class Delivery(Base):
    """An event on its way to a webhook. A row without `receiver` is for all of them."""

    __tablename__ = "webhook_deliveries"

    number: Mapped[int] = mapped_column(primary_key=True)
    event: Mapped[Json]
    receiver: Mapped[str | None]  # A hash, as an address may hold a secret.
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime] = mapped_column(default=now)
    created_at: Mapped[datetime] = mapped_column(default=now)


class NamedModel(Base):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    champion: Mapped[int]
    latest: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)


class ModelVersion(Noted, Base):
    __tablename__ = "model_versions"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    job_id: Mapped[str] = mapped_column(unique=True)
    task: Mapped[str]
    classes: Mapped[list[str]]
    metrics: Mapped[Json]
    promotion: Mapped[Json]
    bundle: Mapped[str]
    # Of a split bundle: the digests of its parts, and its size when it is whole.
    parts: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    whole_bytes: Mapped[int | None] = mapped_column(BigInteger)
    spec: Mapped[Json]
    data_revision: Mapped[str | None]
    runtimes: Mapped[list[Json]]
    latency_ms: Mapped[float | None] = mapped_column(Double)
    licences: Mapped[list[Json] | None]
    is_imported: Mapped[bool]
    created_at: Mapped[datetime] = mapped_column(default=now)


class ChampionChange(Base):
    __tablename__ = "champion_changes"

    number: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(index=True)
    version: Mapped[int]
    previous: Mapped[int | None]
    how: Mapped[Change]
    detail: Mapped[str]
    time: Mapped[datetime] = mapped_column(default=now)


class SplitAssignment(Base):
    __tablename__ = "split_assignments"

    scheme: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    split: Mapped[str]


class Worker(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    gpus: Mapped[list[str]]
    devices: Mapped[int]
    # Workers of one pool can train together: they reach each other, and all or none have GPUs.
    pool: Mapped[str] = mapped_column(default="", server_default="")
    is_idle: Mapped[bool] = mapped_column(default=False, server_default=false())
    jobs: Mapped[list[Json]]
    seen_at: Mapped[datetime]


class Token(Base):
    """Kept when revoked, so that revoking the last token does not open the service."""

    __tablename__ = "tokens"

    id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    scope: Mapped[Scope]
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
