"""How the terminal shows a task whose kind of target the client does not know."""

import pytest

from tercel import display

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
