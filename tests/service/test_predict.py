import gzip
import socket
from contextlib import ExitStack

import pytest
from PIL import Image

from tests.support.service import problem


def test_answers_keep_their_order_and_an_unreadable_file_gets_an_error(
    tercel, trained, colours, tmp_path
):
    (tmp_path / "notes.jpg").write_text("no image")
    files = colours / "test/red/0.png", tmp_path / "notes.jpg", colours / "test/green/1.png"
    red, broken, green = tercel.predict("shared", *files).json()["predictions"]
    assert (red["filename"], red["label"], red["width"], red["height"]) == ("0.png", "red", 40, 32)
    assert red["top"][0] == {"label": "red", "score": red["score"]}
    assert sum(entry["score"] for entry in red["top"]) == pytest.approx(1, abs=1e-5)
    assert (broken["error"]["code"], green["label"]) == ("unreadable_image", "green")
    assert problem(tercel.predict("shared", files[1]), 422) == "unreadable_image"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 422),
        ({"content": b"no image"}, 422),
        ({"files": {"files": (None, "text")}}, 422),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400),
    ],
)
def test_a_request_without_an_image_is_a_4xx(tercel, trained, options, status):
    assert problem(tercel.post("/predict?model=shared", **options), status)


@pytest.mark.parametrize("reference", ["shard", "shared@9", "shared@", "f" * 32])
def test_an_unknown_model_is_a_404(tercel, trained, colours, reference):
    assert problem(tercel.predict(reference, colours / "test/red/0.png"), 404)


@pytest.mark.parametrize("suffix", ["gif", "png", "tiff", "webp"])
def test_a_file_with_several_frames_says_that_only_the_first_was_read(
    tercel, trained, colours, tmp_path, suffix
):
    red, green = (Image.open(colours / f"test/{name}/0.png") for name in ("red", "green"))
    red.save(one := tmp_path / f"one.{suffix}")
    red.save(two := tmp_path / f"two.{suffix}", save_all=True, append_images=[green])
    still, moving = tercel.predict("shared", one, two).json()["predictions"]
    assert "warnings" not in still
    assert (moving["label"], moving["warnings"][0]["code"]) == ("red", "several_frames")


def test_small_predictions_are_answered_beside_stalled_uploads(tercel, trained, colours):
    """Each declares the largest size. `100 Continue` shows that its body is being waited for."""
    head = f"POST /predict?model=shared HTTP/1.1\r\nHost: localhost\r\nContent-Length: {20 << 20}"
    with ExitStack() as stack:
        for _ in range(50):
            upload = socket.create_connection(("127.0.0.1", tercel.base_url.port), timeout=120)
            stack.enter_context(upload).sendall(f"{head}\r\nExpect: 100-continue\r\n\r\n".encode())
            assert upload.recv(999).startswith(b"HTTP/1.1 100")
            upload.sendall(bytes(2**16))
        answer = tercel.predict("shared", colours / "test/red/0.png")
    assert answer.json()["predictions"][0]["label"] == "red"


def test_a_compressed_body_is_limited_by_its_unpacked_size(tercel, trained, colours):
    def post(body):
        return tercel.post("/predict?model=shared", content=body, headers=headers)

    photo, headers = (colours / "test/red/0.png").read_bytes(), {"Content-Encoding": "gzip"}
    for whole in (gzip.compress(photo), gzip.compress(photo[:99]) + gzip.compress(photo[99:])):
        assert post(whole).json()["predictions"][0]["label"] == "red"
    for damaged in (photo, gzip.compress(photo)[:-5]):
        assert problem(post(damaged), 422) == "invalid_request"
    assert problem(post(gzip.compress(bytes(21 << 20), 1)), 413) == "body_too_large"


def test_a_killed_inference_process_is_replaced(tercel, trained, colours):
    (process,) = tercel.descendants("tercel_api.serving.process")
    process.kill()
    assert tercel.get("/jobs").is_success
    assert tercel.predict("shared", colours / "test/red/0.png").is_success
