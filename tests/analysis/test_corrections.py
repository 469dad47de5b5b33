from dataclasses import replace

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.pipeline.corrections import apply_corrections
from tercel_core.pipeline.resume import data_revision
from tercel_core.spec.review import Correction
from tercel_core.tasks.registry import task_named

SAMPLES = [Sample(f"{n}.png", None, "a", "val", stratum="a", digest=str(n)) for n in range(3)]


def applied(samples, *corrections, task="classification"):
    made = [Correction(sample=f"{n}.png", digest=str(n), **fields) for n, fields in corrections]
    return apply_corrections(Manifest("", ["a", "b"], samples), task_named(task), made)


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
