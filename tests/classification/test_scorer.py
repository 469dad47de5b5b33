from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tercel_core.data.manifest import Sample
from tercel_core.tasks.classification.network import ClassifierSettings
from tercel_core.tasks.classification.records import Guess
from tercel_core.tasks.classification.scorer import ClassScorer

CLASSES = list("abcdefg")


def scored(seed, count):
    rng = np.random.default_rng(seed)
    truths, chances = rng.integers(0, 6, count), rng.dirichlet(np.ones(7), count)
    scorer = ClassScorer(
        CLASSES, ClassifierSettings(backbone="a", head="plain", image_size=8, intensity=None)
    )
    for number, (truth, row) in enumerate(zip(truths, chances, strict=True)):
        scorer.add(
            Sample(str(number), Path(), CLASSES[truth]), None, Guess(np.log(row), None, None)
        )
    return scorer, truths, chances


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 999), st.integers(2, 80))
def test_metrics_agree_with_scikit_learn(seed, count):
    scorer, truths, chances = scored(seed, count)
    scores, guesses, labels = scorer.scores(), chances.argmax(1), range(7)
    assert scores["loss"] == pytest.approx(metrics.log_loss(truths, chances, labels=labels))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truths, guesses))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(truths, guesses, average="macro"))
    assert scores["top5"] == pytest.approx(
        metrics.top_k_accuracy_score(truths, chances, k=5, labels=labels)
    )
    matrix = metrics.confusion_matrix(truths, guesses, labels=labels)
    assert scores["confusion"]["matrix"] == matrix.tolist()
    assert [row["support"] for row in scores["per_class"].values()] == matrix.sum(1).tolist()


def test_bad_cases_are_the_worst_mistakes_not_the_first_and_carry_names():
    scorer, truths, chances = scored(0, 200)
    cases = [mistake.case for mistake in scorer.worst()]
    worst = np.argsort(chances[np.arange(200), truths])[:20]
    assert [int(case.sample) for case in cases] == worst.tolist()
    assert cases[0].prediction == CLASSES[chances[worst[0]].argmax()]
    assert cases[0].confidence == pytest.approx(chances[worst[0]].max())
