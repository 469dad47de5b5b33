"""The Open Inference Protocol, through NVIDIA's client."""

import base64
import json

import numpy as np
import pytest
from PIL import Image
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException

from tests.support.service import problem


@pytest.fixture
def client(tercel, trained):
    with triton.InferenceServerClient(tercel.url.removeprefix("http://")) as connected:
        yield connected


def tensor(values, datatype, as_binary=True):
    given = triton.InferInput("image", list(values.shape), datatype)
    return [given.set_data_from_numpy(values, binary_data=as_binary)]


def test_the_server_and_its_models_are_described(client):
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert client.get_server_metadata()["name"] == "tercel"
    assert [client.is_model_ready("shared", number) for number in ("", "1", "9")] == [
        True,
        True,
        False,
    ]
    assert client.get_model_metadata("shared")["inputs"][0]["datatype"] == "BYTES"
    with pytest.raises(InferenceServerException, match="Did you mean 'shared'"):
        client.get_model_metadata("shard")


def test_files_and_pixels_get_the_answers_of_predict(client, tercel, colours):
    paths = [colours / "test/red/0.png", colours / "test/green/1.png"]
    expected = tercel.predict("shared", *paths).json()["predictions"]
    files = np.array([path.read_bytes() for path in paths], object)
    pixels = np.stack([Image.open(path) for path in paths])
    for inputs in (
        tensor(files, "BYTES"),
        tensor(np.array([*map(base64.b64encode, files)], object), "BYTES", as_binary=False),
        tensor(pixels, "UINT8"),
        tensor(pixels, "UINT8", as_binary=False),
    ):
        result = client.infer("shared", inputs, model_version="1", request_id="mine")
        assert result.as_numpy("label").tolist() == [b"red", b"green"]
        assert result.as_numpy("score") == pytest.approx([a["score"] for a in expected], abs=1e-5)
        assert json.loads(result.as_numpy("prediction")[1])["width"] == 40
        assert (result.get_response()["id"], result.get_response()["model_version"]) == (
            "mine",
            "1",
        )


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_requests_and_answers_may_be_compressed(client, colours, algorithm):
    files = np.array([(colours / "test/red/0.png").read_bytes()] * 9, object)
    options = {"request_compression_algorithm": algorithm, "response_compression_algorithm": "gzip"}
    result = client.infer("shared", tensor(files, "BYTES"), **options)
    assert result.as_numpy("label").tolist() == [b"red"] * 9


def test_an_answer_is_json_and_is_compressed_only_as_asked(tercel, trained, colours):
    data = [base64.b64encode((colours / "test/red/0.png").read_bytes()).decode()] * 9
    body = {"inputs": [{"name": "image", "datatype": "BYTES", "shape": [9], "data": data}]}
    for accepted, used in {"br, gzip;q=0.5": "gzip", "gzip;q=0": None, "identity": None}.items():
        headers = {"Accept-Encoding": accepted}
        answer = tercel.post("/v2/models/shared/infer", json=body, headers=headers)
        assert answer.headers.get("content-encoding") == used
        assert answer.json()["outputs"][0]["data"] == ["red"] * 9


def test_an_unreadable_image_never_passes_for_an_answer(client, colours):
    files = np.array([b"no image", (colours / "test/red/0.png").read_bytes()], object)
    inputs, label = tensor(files, "BYTES"), triton.InferRequestedOutput("label", binary_data=False)
    outputs = [label, *map(triton.InferRequestedOutput, ("abstain", "error"))]
    result = client.infer("shared", inputs, outputs=outputs)
    assert result.get_output("label")["data"] == ["", "red"]
    assert result.as_numpy("abstain").tolist() == [True, False]
    failed, fine = result.as_numpy("error")
    assert (b"not an image" in failed, fine) == (True, b"")
    with pytest.raises(InferenceServerException, match=r"0: it is not an image.*`error`"):
        client.infer("shared", inputs, outputs=[label])


@pytest.mark.parametrize(
    "fields",
    [
        {"datatype": "FP32", "shape": [1], "data": [0.5]},
        {"datatype": "BYTES", "shape": [2], "data": ["AAAA"]},
        {"datatype": "BYTES", "shape": [1], "data": ["é"]},
        {"datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [1, 2, 300]},
        {"datatype": "UINT8", "shape": [], "data": [[1], 2]},
    ],
)
def test_a_wrong_tensor_is_refused(tercel, trained, fields):
    answer = tercel.post("/v2/models/shared/infer", json={"inputs": [{"name": "image", **fields}]})
    assert problem(answer, 422) == "invalid_request"
