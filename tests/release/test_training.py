"""Seeded runs give the release's losses, and its interrupted runs go on."""

import shutil

import pytest

from tercel_core.runs.train import train
from tests.release.compare import breaks
from tests.release.seeded import (
    CASES,
    losses_in,
    resolved_settings,
    save_seeded_weights,
    seeded_losses,
)
from tests.release.stored import recorded
from tests.support.later_release import change_defaults

# Another CPU rounds differently: AVX2 in place of AVX-512 moves a loss by up to 0.08%. Leaving out
# one colour jitter moves some loss of each run by 1% or more.
TOLERANCE = {"rel": 4e-3}
# Fitting the head first enlarges both effects, to 2% of the larger losses and to 50%.
FITTED_HEAD_TOLERANCE = {"rel": 0.08, "abs": 0.02}
# Those that were changed on purpose since the release, each written as ".train.lr".
CHANGED_DEFAULTS = ()


@pytest.fixture(scope="module")
def weights(stored, tmp_path_factory):
    folder = shutil.copytree(stored / "weights", tmp_path_factory.mktemp("seeded") / "weights")
    save_seeded_weights("test_resnet", folder)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_the_releases_settings_give_its_losses(case, stored, weights, tmp_path):
    """The settings are given in full, so this holds whatever the defaults become."""
    settings = recorded("seeded")[case]
    old = settings.pop("losses")
    new = seeded_losses(case, settings, stored / "data", weights, tmp_path)
    tolerance = FITTED_HEAD_TOLERANCE if settings["train"].get("fit_head_first") else TOLERANCE
    assert new == pytest.approx(old, **tolerance)


@pytest.mark.parametrize("case", CASES)
def test_no_default_has_changed_by_accident(case, stored, weights, tmp_path):
    old, new = recorded("seeded")[case], resolved_settings(case, stored / "data", weights, tmp_path)
    del old["losses"]
    changes = breaks(old, new, tolerance=1e-9)
    assert [change for change in changes if not change.startswith(CHANGED_DEFAULTS)] == []


@pytest.mark.parametrize("with_other_defaults", [False, True])
def test_an_interrupted_run_goes_on_as_if_it_had_not_been(
    notebook, with_other_defaults, monkeypatch
):
    events, has_its_settings = [], any(notebook.output.glob("bundles/*"))
    if with_other_defaults:
        change_defaults(monkeypatch)
    trained = train(notebook.spec, notebook.context(events.append))
    assert [event.step for event in events if event.type == "resumed"] == [notebook.step]
    later = {k: v for k, v in notebook.losses.items() if int(k.split()[1]) > notebook.step}
    is_warned = any(e.type == "warning" and e.warning.code == "settings_changed" for e in events)
    assert is_warned == (with_other_defaults and not has_its_settings)
    assert (losses_in(events) == pytest.approx(later, **TOLERANCE)) != is_warned
    assert trained.bundle.is_file()
    assert [
        name for name in recorded("names")["results"]["train"] if not hasattr(trained, name)
    ] == []
