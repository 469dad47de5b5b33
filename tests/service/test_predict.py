import pytest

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


def test_a_killed_inference_process_is_replaced(tercel, trained, colours):
    (process,) = tercel.descendants("tercel_api.serving.process")
    process.kill()
    assert tercel.get("/jobs").is_success
    assert tercel.predict("shared", colours / "test/red/0.png").is_success
