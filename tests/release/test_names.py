"""The release's Python names, commands and flags are all still there."""

import pytest

from tercel_core.runs.check import check
from tercel_core.runs.evaluate import evaluate
from tests.release.compare import breaks
from tests.release.names import describe, describe_commands
from tests.release.seeded import cpu_context
from tests.release.stored import recorded

NAMES = recorded("names")


def signature_breaks(old, new, where):
    before, after = old.get("parameters", {}), new.get("parameters", {})
    # A parameter may stop being required, and a keyword may gain a position.
    kept = {
        name: {k: v for k, v in about.items() if k != "required" and (k, v) != ("position", None)}
        for name, about in before.items()
    }
    yield from breaks(kept, after, where)
    for name, about in after.items():
        if about["required"] and not before.get(name, {}).get("required"):
            yield f"{where} now requires {name}"


def name_breaks(name, old):
    new = describe(name)
    yield from signature_breaks(old, new, name)
    for part in ("fields", "bases"):
        yield from (f"{name} lost {x}" for x in old.get(part, []) if x not in new.get(part, []))
    yield from breaks(old.get("type"), new.get("type"), f"{name}.type")


def test_python_names_keep_their_parameters_and_fields():
    assert [found for item in NAMES["python"].items() for found in name_breaks(*item)] == []


def test_commands_keep_their_arguments_and_flags():
    old, new = NAMES["commands"], describe_commands()
    assert old.keys() <= new.keys()
    assert [found for name in old for found in signature_breaks(old[name], new[name], name)] == []


def test_check_reports_as_it_did(stored, home, tmp_path):
    spec = {"dataset": {"path": str(stored / "data/masks")}}
    report = check(spec, cpu_context(tmp_path, print, None))
    assert [name for name in NAMES["results"]["check"] if not hasattr(report, name)] == []
    old = recorded("answers")[f"/datasets/{home['datasets']['upload']}"]
    for name in ("task", "format", "classes", "splits", "class_counts"):
        assert getattr(report, name) == old[name]


def test_evaluate_repeats_a_bundles_scores(stored, home, tmp_path):
    spec = {"kind": "evaluate", "model": "leaves", "dataset": {"path": str(stored / "data/leaves")}}
    bundle = stored / "bundles/leaves@1.safetensors"
    result = evaluate(spec, bundle, cpu_context(tmp_path, print, None))
    assert [name for name in NAMES["results"]["evaluate"] if not hasattr(result, name)] == []
    old = recorded("answers")[f"/jobs/{home['jobs']['evaluation']}"]["metrics"]["all"]
    for metric in ("accuracy", "macro_f1", "loss"):
        assert result.scores[metric] == pytest.approx(old[metric], abs=1e-3)
