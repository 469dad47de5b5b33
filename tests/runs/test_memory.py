import pytest
import torch

from tercel_core.tasks.classification.network import Classifier
from tercel_worker.failures import explain
from tests.support.data import quick_spec
from tests.support.runs import Run, same_weights

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def leave_room_for(images, monkeypatch):
    """A larger pass asks the real allocator for a petabyte."""
    features = Classifier.pooled_features

    def greedy(network, batch):
        torch.empty(2**50 if len(batch) > images else 0, dtype=torch.uint8, device=batch.device)
        return features(network, batch)

    monkeypatch.setattr(Classifier, "pooled_features", greedy)


@pytest.mark.parametrize("device", DEVICES)
def test_the_passes_are_halved_and_the_batch_is_kept(colours, tmp_path, monkeypatch, device):
    leave_room_for(4, monkeypatch)
    fields = {"epochs": 2, "batch_size": 16, "fit_head_first": True}
    halved = Run(tmp_path / "a", device=device).train(quick_spec(colours, train=fields))
    assert "batch of 16 is now taken in 4 passes" in halved.warnings()["micro_batch_halved"]
    assert halved.last_state()["passes"] == 4
    if device == "cpu":
        asked = Run(tmp_path / "b").train(quick_spec(colours, train={**fields, "accumulation": 4}))
        assert same_weights(halved.last_state()["network"], asked.last_state()["network"])


def test_with_no_room_for_one_image_the_error_says_so(colours, tmp_path, monkeypatch):
    leave_room_for(0, monkeypatch)
    with pytest.raises(RuntimeError) as caught:
        Run(tmp_path).train(quick_spec(colours))
    assert explain(caught.value).code == "out_of_memory"
