"""Logs as database revision 0001 stored them, on both databases."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from alembic import command

from tercel_core.analysis.corrections import SampleIndex
from tercel_core.state.datasets import corrections, revising
from tercel_core.state.datasets.known_samples import KnownSamples
from tercel_core.state.migrate import _config, migrate

DATASET, RETRAINED = "a" * 32, "b" * 32
START = datetime(2026, 1, 1, tzinfo=UTC)
# Entry n made revision n at minute n. A job began on revision 3 before entry 4.
LOG = [
    ("unused", "relabel", "b"),
    ("unused", "confirm", None),
    ("trained on", "relabel", "b"),
    ("trained on", "confirm", None),
    *[("thrice", "exclude", None)] * 3,
]
INDEX = SampleIndex({name: name for name, *_ in LOG}, ["a", "b"])
KNOWN = KnownSamples(DATASET, INDEX, {"classification"}, (), 0)


@pytest.fixture
def upgraded(empty_database):
    job = dict.fromkeys(("priority", "crashes", "furthest_step", "event_count", "attempt"), 0)
    job |= {"name": "leaves", "status": "succeeded", "devices": 1, "request_hash": "0" * 32}
    job |= {"progress": {}, "metrics": {}, "trackers": {}, "warnings": [], "bad_cases": []}
    job |= {"stop_requested": False, "is_pruned": False, "samples": "samples.jsonl"}
    jobs = [
        {"id": DATASET, "kind": "check", "revision": len(LOG), "created_at": START}
        | {"spec": {"dataset": {"path": "/leaves"}}},
        {"id": RETRAINED, "kind": "evaluate", "revision": 0}
        | {"spec": {"dataset": {"id": DATASET, "revision": 3}}}
        | {"created_at": START + timedelta(minutes=3.5)},
    ]
    log = [
        {"dataset_id": DATASET, "revision": n, "time": START + timedelta(minutes=n)}
        | {"sample": sample, "digest": sample, "action": action, "label": label}
        for n, (sample, action, label) in enumerate(LOG, 1)
    ]
    with empty_database.write() as session:
        config = _config()
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "0001")
        for name, rows in {"jobs": [job | own for own in jobs], "corrections": log}.items():
            table = sa.Table(name, sa.MetaData(), autoload_with=session.connection())
            session.execute(table.insert(), rows)
    migrate(empty_database)
    return empty_database


def test_a_stored_confirm_keeps_the_label_that_was_seen_and_repeats_are_undone_as_one(upgraded):
    with upgraded.write() as session:
        states = corrections.folded(session, KNOWN, len(LOG)).states
        assert (states["unused"].label, states["trained on"].label) == (None, "b")
        undone = revising.undo_revision(session, KNOWN)
        assert (undone.revision, len(undone.corrections)) == (len(LOG) + 1, 3)
        assert "thrice" not in corrections.folded(session, KNOWN, undone.revision).states
        assert corrections.folded(session, KNOWN, len(LOG)).states["thrice"].is_excluded
