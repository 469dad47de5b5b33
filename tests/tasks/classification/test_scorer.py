from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tercel_core.data.manifest import Sample
from tercel_core.tasks.classification.network import ClassifierSettings
from tercel_core.tasks.classification.records import ClassOutput
from tercel_core.tasks.classification.scorer import ClassScorer

CLASSES = list("abcdefg")


def scored(seed, count):
    rng = np.random.default_rng(seed)
    truths, probabilities = rng.integers(0, 6, count), rng.dirichlet(np.ones(7), count)
    scorer = ClassScorer(
        CLASSES, ClassifierSettings(backbone="a", head="plain", image_size=8, intensity=None)
    )
    for number, (truth, row) in enumerate(zip(truths, probabilities, strict=True)):
        scorer.add(
            Sample(str(number), Path(), CLASSES[truth]), None, ClassOutput(np.log(row), None, None)
        )
    return scorer, truths, probabilities


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 999), st.integers(2, 80))
def test_metrics_agree_with_scikit_learn(seed, count):
    scorer, truths, probabilities = scored(seed, count)
    scores, outputs, labels = scorer.scores(), probabilities.argmax(1), range(7)
    assert scores["loss"] == pytest.approx(metrics.log_loss(truths, probabilities, labels=labels))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truths, outputs))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(truths, outputs, average="macro"))
    assert scores["top5"] == pytest.approx(
        metrics.top_k_accuracy_score(truths, probabilities, k=5, labels=labels)
    )
    matrix = metrics.confusion_matrix(truths, outputs, labels=labels)
    assert scores["confusion"]["matrix"] == matrix.tolist()
    assert [row["support"] for row in scores["per_class"].values()] == matrix.sum(1).tolist()


def test_bad_cases_are_the_worst_mistakes_not_the_first_and_carry_names():
    scorer, truths, probabilities = scored(0, 200)
    cases = [mistake.case for mistake in scorer.worst()]
    worst = np.argsort(probabilities[np.arange(200), truths])[:20]
    assert [int(case.sample) for case in cases] == worst.tolist()
    assert cases[0].prediction == CLASSES[probabilities[worst[0]].argmax()]
    assert cases[0].confidence == pytest.approx(probabilities[worst[0]].max())
