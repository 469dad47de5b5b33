from dataclasses import replace

import pytest

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.pipeline.corrections import apply_corrections, is_decided
from tercel_core.pipeline.resume import data_revision
from tercel_core.spec.review import Correction, LabelIssue
from tercel_core.tasks.registry import task_named
from tercel_worker.library import as_first_read

SAMPLES = [Sample(f"{n}.png", None, "a", "val", stratum="a", digest=str(n)) for n in range(3)]


def logged(corrections):
    return [Correction(sample=f"{n}.png", digest=str(n), **fields) for n, fields in corrections]


def applied(samples, *corrections, task="classification"):
    return apply_corrections(
        Manifest("", ["a", "b"], samples), task_named(task), logged(corrections)
    )


def test_the_latest_decision_holds_and_no_split_changes():
    relabel, exclude = {"action": "relabel", "label": "b"}, {"action": "exclude"}
    manifest = applied(SAMPLES, (0, exclude), (0, relabel), (1, relabel), (1, exclude))
    assert [(s.name, s.target, s.split) for s in manifest.samples] == [
        ("0.png", "b", "val"),
        ("2.png", "a", "val"),
    ]
    assert data_revision(applied(SAMPLES, (0, relabel))) != data_revision(applied(SAMPLES))


def test_a_correction_follows_a_renamed_file_but_not_a_replaced_one():
    samples = [replace(SAMPLES[0], name="moved.png"), replace(SAMPLES[1], digest="new")]
    manifest = applied(samples, *((n, {"action": "relabel", "label": "b"}) for n in range(3)))
    assert [sample.target for sample in manifest.samples] == ["b", "a"]
    assert [(f.code, f.samples) for f in manifest.findings] == [
        ("stale_corrections", ["1.png", "2.png"])
    ]


def test_an_accepted_box_is_added_once_and_within_its_image():
    sample = replace(SAMPLES[0], target=Boxes(()), shape=(50, 80))
    inside, outside = (
        {"action": "accept_box", "label": "b", "box": [left, 10, 99, 40]} for left in (60, 85)
    )
    manifest = applied([sample], (0, inside), (0, inside), (0, outside), task="detection")
    assert manifest.samples[0].target.boxes == (Box("b", 60, 10, 80, 40),)
    assert manifest.samples[0].target_digest != sample.target_digest
    assert manifest.findings[0].code == "stale_corrections"


RELABEL, CONFIRM, EXCLUDE = (
    {"action": "relabel", "label": "b"},
    {"action": "confirm"},
    {"action": "exclude"},
)
ACCEPT = {"action": "accept_box", "label": "b", "box": [10, 10, 30, 30]}
REJECT = ACCEPT | {"action": "reject_box"}
GIVEN = Box("a", 40, 5, 60.004, 25)
BOXED = [replace(sample, target=Boxes((GIVEN,)), shape=(50, 80)) for sample in SAMPLES]


def test_confirming_gives_the_label_that_was_seen():
    seen = CONFIRM | {"label": "b"}
    manifest = applied(SAMPLES, (0, RELABEL), (0, CONFIRM), (1, RELABEL), (1, EXCLUDE), (1, seen))
    assert [sample.target for sample in manifest.samples] == ["a", "b", "a"]


def test_a_box_is_decided_alone():
    other, given = ACCEPT | {"box": [0, 0, 5, 5]}, REJECT | {"label": "a", "box": [40, 5, 60, 25]}
    log = [
        (0, EXCLUDE),
        (0, ACCEPT),
        (1, ACCEPT),
        (1, other),
        (1, REJECT),
        (1, CONFIRM),
        (2, given),
    ]
    assert {s.name: s.target.boxes for s in applied(BOXED, *log, task="detection").samples} == {
        "1.png": (GIVEN, Box("b", 0, 0, 5, 5)),
        "2.png": (),
    }


def test_a_rejected_box_is_not_suggested_again_but_another_is():
    manifest = applied(BOXED, (0, REJECT), task="detection")
    issue = {"sample": "0.png", "split": "val", "kind": "missing_box", "given": "", "score": 1}
    suggestions = [("b", [11, 9, 31, 30]), ("a", [11, 9, 31, 30]), ("b", [0, 0, 9, 9])]
    issues = [LabelIssue(**issue, suggested=label, box=box) for label, box in suggestions]
    assert [is_decided(issue, manifest) for issue in issues] == [True, False, False]


# The hashes that the first release gave these, by which its checkpoints are recognised.
@pytest.mark.parametrize(
    ("task", "samples", "log", "first_hash"),
    [
        (
            "classification",
            SAMPLES,
            [(0, RELABEL), (0, EXCLUDE), (0, CONFIRM), (1, CONFIRM), (2, EXCLUDE), (2, EXCLUDE)],
            "526601d5a71401e0094c000e9a5c4a46",
        ),
        (
            "detection",
            BOXED,
            [(0, EXCLUDE), (0, ACCEPT), (1, ACCEPT), (1, CONFIRM), (1, ACCEPT), (2, ACCEPT)],
            "b13025ecefb95213b518729317559896",
        ),
    ],
)
def test_an_old_job_resumes_on_the_data_that_it_began_with(task, samples, log, first_hash):
    old = as_first_read(logged(log))
    manifest = apply_corrections(Manifest("", ["a", "b"], samples), task_named(task), old)
    assert first_hash == data_revision(manifest) != data_revision(applied(samples, *log, task=task))
