"""A job's own weights, its teacher and its unlabelled images, over HTTP."""

import pytest

from tests.support.data import quick_spec
from tests.support.service import problem

OWN = {"backbone": "test_resnet"}


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"unlabelled": {"path": "colours"}}, "invalid_spec", "teacher or max_latency_ms"),
        ({"max_latency_ms": 9, "unlabelled": {"path": ".."}}, "path_outside_data_roots", "unlab"),
        ({"max_latency_ms": 9, "unlabelled": {"path": "none"}}, "dataset_not_found", "unlabelled"),
        ({"network": OWN | {"weights": "../a"}}, "path_outside_data_roots", "network.weights"),
        ({"network": OWN | {"weights": "a.safetensors"}}, "weights_not_found", "network.weights"),
        ({"network": OWN | {"weights": "colours/test/red/0.png"}}, "unusable_weights", "0.png"),
    ],
)
def test_a_wrong_source_is_refused_at_once(tercel, colours, fields, code, named):
    answer = tercel.post("/jobs", json=quick_spec(colours) | fields)
    assert problem(answer, 422) == code
    assert named in answer.json()["detail"]
