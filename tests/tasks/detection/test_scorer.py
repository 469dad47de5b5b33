from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Sample
from tercel_core.tasks.detection.network import DetectorSettings
from tercel_core.tasks.objects.drawing import COLOURS, draw_matches
from tercel_core.tasks.objects.matching import match_boxes
from tercel_core.tasks.objects.records import Detections
from tercel_core.tasks.objects.scorer import BoxScorer
from testkit.reference_map import coco_scores

CLASSES = ["car", "bus"]


def at(x, width=10):
    return x, 0, x + width, 10


def found(*rows):
    rows = sorted(rows, key=lambda row: -row[1])
    return Detections(
        np.array([box for _, _, box in rows], float).reshape(-1, 4),
        np.array([score for _, score, _ in rows]),
        np.array([CLASSES.index(label) for label, _, _ in rows], int),
    )


def scored(*images):
    fields = {"backbone": "", "width": 8, "head_depth": 1, "strides": [8], "image_size": 32}
    scorer = BoxScorer(CLASSES, DetectorSettings(**fields, intensity=None, thresholds=[0.3, 0.3]))
    for number, (truth, detections) in enumerate(images):
        scorer.add(Sample(str(number), Path(), Boxes(tuple(truth))), None, detections)
    return scorer


@given(st.integers(0, 9999))
def test_map_agrees_with_pycocotools(seed):
    rng, images = np.random.default_rng(seed), []
    for count in (3, *rng.integers(0, 6, 4)):
        truth = [Box(str(rng.choice(CLASSES)), *at(30.0 * n, 20)) for n in range(count)]
        outputs = [
            (str(rng.choice(CLASSES)), rng.random(), np.add(b[1:5], rng.normal(0, 1, 4)))
            for b in truth * 2
        ]
        images.append((truth, outputs))
    scores = scored(*((truth, found(*outputs)) for truth, outputs in images)).scores()
    keys = ("label", "score", "xmin", "ymin", "xmax", "ymax")
    answers = [
        [dict(zip(keys, (label, s, *box), strict=True)) for label, s, box in g] for _, g in images
    ]
    expected = coco_scores([[box[:5] for box in truth] for truth, _ in images], answers, CLASSES)
    assert (scores["map"], scores["map50"]) == pytest.approx(expected)


def test_each_kind_of_error_is_told_apart_and_drawn():
    truth = (*(Box("car", *at(x)) for x in (0, 20, 40, 60)), Box("car", *at(100, 50), ignored=True))
    outputs = [(0.9, at(0)), (0.8, at(1)), (0.6, at(46)), (0.5, at(80)), (0.4, at(110))]
    matches = match_boxes(
        truth, found(("bus", 0.7, at(20)), *(("car", *guess) for guess in outputs)), CLASSES
    )
    assert [(error.kind, error.truth, error.prediction) for error in matches.errors] == [
        ("duplicate", "car", "car"),
        ("wrong_class", "car", "bus"),
        ("poorly_placed", "car", "car"),
        ("spurious", None, "car"),
        ("missed", "car", None),
    ]
    picture = draw_matches(Image.new("RGB", (150, 20)), 150, matches, "a").crop((0, 55, 900, 150))
    assert set(COLOURS.values()) <= {colour for _, colour in picture.getcolors(10**6)}


def test_a_box_in_a_crowd_costs_nothing_and_a_crowd_is_never_missed():
    truth = [Box("car", *at(0)), Box("car", *at(100, 50), ignored=True)]
    scorer = scored((truth, found(("car", 0.9, at(110)), ("car", 0.5, at(0)))))
    assert (scorer.scores()["map"], scorer.worst()) == (pytest.approx(1), [])


def test_validation_picks_each_classs_threshold_and_the_worst_images_come_first():
    truth = [Box("car", *at(0)), Box("bus", *at(20))]
    outputs = found(
        ("car", 0.9, at(0)), ("car", 0.7, at(50)), ("bus", 0.2, at(20)), ("bus", 0.1, at(70))
    )
    scorer = scored((truth, outputs), (truth[:1], found()), (truth, found()))
    scorer.calibrate()
    rows = scorer.scores()["per_class"]
    assert [rows[name]["threshold"] for name in CLASSES] == pytest.approx([0.8, 0.15])
    assert (rows["bus"]["precision"], rows["bus"]["recall"]) == (1, 0.5)
    assert [(m.case.sample, m.case.caption()) for m in scorer.worst()] == [
        ("2", "2: 2 missed"),
        ("1", "1: 1 missed"),
    ]


def test_no_detections_score_zero_and_no_objects_score_nothing():
    assert scored(([Box("car", *at(0))], found())).scores()["map"] == 0
    assert scored(([], found(("car", 0.9, at(0))))).scores()["map"] is None
