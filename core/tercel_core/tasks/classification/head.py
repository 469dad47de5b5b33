"""A classifier's labels and loss, and the fit of its head to stored features."""

from collections import Counter
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from tercel_core.data.manifest import Sample
from tercel_core.tasks.classification.familiarity import MOST_REFERENCES
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.schema import ClassTrain
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.head import Head, HeadData

# More validation images would not choose the head's few settings any better.
MOST_VALIDATION = {"cpu": 625, "cuda": 12_500}


class ClassHead(Head):
    model: ClassModel
    train: ClassTrain
    kind_of = attrgetter("target")

    def labels(self, samples: list[Sample[str]]) -> np.ndarray:
        return class_numbers(samples, self.model.classes)

    def losses(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        loss = self.model.network.loss(logits, labels, self.train.label_smoothing or 0)
        accuracy = (logits.argmax(1) == labels).float().mean()
        return {"loss": loss, "cross_entropy": loss, "accuracy": accuracy}

    def fit(self, stored: StoredFeatures, is_final: bool) -> HeadData:
        model, network, balance = self.model, self.model.network, self.train.class_balance or 0
        most = MOST_VALIDATION.get(model.device.type, MOST_VALIDATION["cpu"])
        val = self.gathered(stored, "val", most)
        taken = self.gathered(stored, "train", self.train.head_images)
        # Each class weighs as much as it does in training by steps, however many of it were taken.
        sizes = Counter(sample.target for sample in self.manifest.of("train"))
        due = torch.tensor([sizes[name] for name in model.classes]) ** (1 - balance)
        weights = due.to(taken.features)[taken.labels] / taken.labels.bincount()[taken.labels]
        network.eval().working_size.fill_(stored.size)
        network.fit_head((taken.features, taken.labels), weights, (val.features, val.labels))
        if is_final:
            known = taken.samples[:MOST_REFERENCES]
            rows = taken.features[: len(known)], val.features
            model.set_references(known, *(network.embedding(r).cpu().numpy() for r in rows))
        return taken


def class_numbers(samples: list[Sample[str]], classes: list[str]) -> np.ndarray:
    index = {name: position for position, name in enumerate(classes)}
    return np.array([index[sample.target] for sample in samples], np.int64)
