import csv
import io

import numpy as np
import pytest
from PIL import Image

from tercel_core.data.decoding.video import Video
from testkit.drawn_videos import colour_at, draw_video
from tests.support.servers import eventually


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def test_each_chosen_frame_gets_a_row_and_a_drawn_copy(tercel, trained, tmp_path):
    clip, saved = draw_video(tmp_path / "=cam 1.mp4", 3), tmp_path / "saved"
    options = ("--frames-per-second", 2, "--draw", "--output", saved)
    ended = tercel.command("batch", "shared", clip, *options)
    assert ended.returncode == 0, ended.stderr
    rows = rows_of((saved / "frames.csv").read_text("utf-8"))
    assert [(r["filename"], int(r["frame"]), float(r["seconds"]), r["label"]) for r in rows] == [
        ("'=cam 1.mp4", 5 * n, n / 2, colour_at(n / 2)) for n in range(6)
    ]
    drawn = [frame.pixels for frame in Video(saved / "1-cam 1.mp4", None).frames()]
    assert len(drawn) == 6
    assert drawn[0][-1, -1].argmax() == 2, "it stays red"
    assert drawn[0][:12].min(2).max() > 150, "and has a caption on white"


def test_bad_videos_are_named_and_a_playlist_opens_nothing(tercel, trained, colours, root):
    whole = draw_video(root / "clips/whole.mp4", 1)
    (whole.parent / "empty.avi").touch()
    (whole.parent / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mp4\n")
    (whole.parent / "still.png").write_bytes((colours / "test/red/0.png").read_bytes())
    job = tercel.succeed({"kind": "predict", "model": "shared", "dataset": {"path": "clips"}})
    output = job["output"]
    assert (output["predicted"], output["frames"], output["failed"]) == (1, 10, 2)
    assert job["warnings"][0]["samples"] == ["empty.avi", "list.mp4"]
    assert [url.rpartition("/")[2] for url in output["files"]] == ["predictions.csv", "frames.csv"]


def test_predict_saves_drawn_pictures(tercel, trained, colours, tmp_path):
    tercel.command("predict", "shared", colours / "test/red", "--draw", tmp_path).check_returncode()
    assert len(list(tmp_path.glob("*_drawn.jpg"))) == 5
    assert np.asarray(Image.open(tmp_path / "0_drawn.jpg"))[:12].min(2).max() > 180


@pytest.mark.long
def test_a_killed_job_goes_on_from_its_saved_frames(tercel, trained, root):
    spec = {"kind": "predict", "model": "shared"}
    job_id = tercel.submit(spec | {"dataset": {"path": str(draw_video(root / "long.mp4", 900))}})
    saved = tercel.until(job_id, lambda job: job["progress"]["step"] > 1000)["progress"]["step"]
    (runner,) = tercel.runners()
    runner.kill()
    attempts = tercel.home / "store/jobs" / job_id
    first, second = (
        eventually(lambda n=n: list(attempts.glob(f"attempt-{n}/checkpoints/frames/*/0.jsonl")))[0]
        for n in (1, 2)
    )
    assert first.samefile(second)
    job = tercel.until(job_id, lambda job: job["attempt"] == 2 and job["progress"]["step"] > 0)
    assert job["progress"]["step"] >= saved
    rows = rows_of(tercel.get(tercel.wait(job_id)["output"]["files"][0]).text)
    assert [(int(r["frame"]), r["label"]) for r in rows] == [
        (n, colour_at(n / 10)) for n in range(9000)
    ]
