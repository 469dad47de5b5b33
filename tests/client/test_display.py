"""How the terminal shows a task whose kind of target the client does not know."""

import pytest

from tercel import display, following
from tests.support.candidates import CANDIDATES, CONVNEXT, DINO, PROGRESS

POINTS = {"name": "centres", "target": "points", "metrics": ["distance", "hits"]}


def test_scores_follow_the_listing_or_else_the_values():
    values = {"loss": 0.5, "hits": 0.25, "distance": 3.0, "samples": 8, "per_class": {}}
    assert display.scores(POINTS, values) == "distance 3.0000  hits 0.2500  loss 0.5000"
    assert display.scores(None, values) == "loss 0.5000  hits 0.2500  distance 3.0000"


@pytest.mark.parametrize("task", [POINTS, None])
def test_a_bad_case_shows_its_kind_and_error(task, capsys):
    case = {"sample": "a.png", "kind": "far_off", "truth": "1, 2", "prediction": "4, 6", "error": 5}
    display.show_bad_cases(task, [case])
    assert "a.png   far off: 1, 2 taken for 4, 6 (error 5)" in capsys.readouterr().out


def test_an_answer_shows_its_own_fields(capsys):
    answer = {"filename": "a.png", "width": 9, "height": 9, "x": 1.5, "label": "tip"}
    display.show_predictions({"predictions": [answer]})
    assert 'a.png  {"x": 1.5, "label": "tip"}' in capsys.readouterr().out


def test_candidates_show_their_networks_scores_and_latencies(capsys):
    display.show_candidates({"metrics": ["accuracy"]}, CANDIDATES)
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert rows[2] == f"2 frozen <b> linear on {DINO} accuracy 0.8600 48.0 ms chosen"
    assert rows[3] == f"3 combined linear on {DINO} + {CONVNEXT} 131.0 ms too slow"


@pytest.mark.parametrize(
    ("progress", "stage"),
    [
        ({}, "candidate 4 (fine-tuned): epoch 4"),
        ({"phase": "validating", "step": 1}, "candidate 4 (fine-tuned): validating"),
        ({"phase": "exporting"}, "exporting"),
    ],
)
def test_progress_names_the_running_candidate(monkeypatch, progress, stage):
    monkeypatch.setattr(following, "task_of", lambda *_: None)
    job = {"task": None, "candidates": CANDIDATES, "metrics": {"val": None, "train": None}}
    assert following._state_of(None, job | {"progress": PROGRESS | progress})[0] == stage
