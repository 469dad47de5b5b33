"""The published scripts' mistakes are absent. Those of scoring are in test_metrics."""

import pytest

from tercel_core.engine.checkpoints import load_state
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.scoring import score
from testkit.drawn_masks import as_synapse, draw_volumes
from tests.support.runs import Run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    source = draw_volumes(tmp_path_factory.mktemp("nifti"), 7, shape=(20, 24, 5))
    return as_synapse(source, tmp_path_factory.mktemp("synapse"))


def shortened(folder, network=None, **train):
    network = {"pretrained": False, **(network or {})}
    return {
        "dataset": {"path": str(folder)},
        "recipe": "synapse",
        "network": network,
        "train": train,
    }


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    # 25 slices in batches of 24 leave the batch of one that crashes the published script.
    spec = shortened(
        folder, {"backbone": "test_resnet"}, image_size=32, epochs=11, eval_interval=99
    )
    return Run(tmp_path_factory.mktemp("run")).train(spec)


def test_validation_is_on_other_patients_and_is_not_augmented(run):
    manifest = run.result.manifest
    assert manifest.counts() == {"train": 5, "val": 1, "test": 1}
    assert len({sample.group for sample in manifest.samples}) == 7
    plain = score(load_bundle(run.result.bundle).model, manifest, manifest.of("val"), run.context)
    assert run.of("metrics", split="val")[-1].values["loss"] == pytest.approx(
        plain.scores()["loss"]
    )


def test_the_last_checkpoint_is_written_although_it_is_the_best(run):
    assert run.result.best.step == run.last_state()["step"] == 22
    assert load_state(run.output / "checkpoints/best.pt")["step"] == 22


def test_weights_are_saved_under_the_bare_networks_names(run):
    fresh = load_bundle(run.result.bundle).model.network
    assert run.last_state()["network"].keys() == fresh.state_dict().keys()
    assert not any("module." in name for name in run.served_weights())


def test_distances_without_spacing_are_not_called_millimetres(run):
    assert run.result.test["hd95_unit"] == "pixels"


def test_the_rate_and_the_previews_follow_the_recipe(run):
    for event in run.of("metrics", split="train"):
        assert event.values["lr"] == pytest.approx(0.05 * (1 - (event.step - 1) / 22) ** 0.9)
    (preview,) = run.of("preview")
    assert (preview.step, (run.output / preview.image_url).is_file()) == (20, True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_swin_trains_on_batches_of_one(folder, tmp_path, device):
    spec = shortened(folder, image_size=32, batch_size=1, epochs=1, max_steps_per_epoch=2, lr=1e-3)
    result = Run(tmp_path, device=device).train(spec).result
    assert result.spec.network.backbone.startswith("swin_tiny")
    assert result.verification.passed
