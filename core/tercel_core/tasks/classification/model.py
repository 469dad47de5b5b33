"""From a file to class probabilities."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from tercel_core.context import Reporter
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.parallel import map_ahead
from tercel_core.spec.predictions import AnswerOptions, ClassScore
from tercel_core.spec.results import BadCase, Phase
from tercel_core.tasks.classification import familiarity
from tercel_core.tasks.classification.network import Classifier, ClassifierSettings
from tercel_core.tasks.classification.records import ClassOutput
from tercel_core.tasks.classification.schema import ClassPrediction
from tercel_core.tasks.classification.scorer import ClassScorer
from tercel_core.tasks.model import Infer, Watcher
from tercel_core.tasks.whole_image.head import by_turns
from tercel_core.tasks.whole_image.model import PooledModel
from tercel_core.tasks.whole_image.records import Pooled, SquareImage

TOP = 5


class ClassModel(PooledModel[str, ClassOutput]):
    task = "classification"
    settings_type = ClassifierSettings
    config: ClassifierSettings
    network: Classifier

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        super().__init__(classes, config, weights)
        # Features from final scoring, by runtime and digest.
        self._watched: dict[tuple[str, str], np.ndarray] = {}

    def to_explain(self, case: BadCase) -> np.ndarray:
        """The predicted class's lead over the others."""
        return np.asarray(np.equal(self.classes, case.prediction) - 1 / len(self.classes))

    def infer(self, inputs: Sequence[SquareImage | Pooled]) -> list[ClassOutput]:
        logits, pooled = self.outputs(inputs)
        features = pooled.cpu().numpy()
        flags = familiarity.are_unfamiliar(self.references, features, self.runtime_name)
        return list(map(ClassOutput, logits.log_softmax(1).cpu().numpy(), features, flags))

    def answer(
        self, filename: str, given: SquareImage, output: ClassOutput, options: AnswerOptions
    ) -> ClassPrediction:
        odds = np.exp(
            (output.log_probabilities - output.log_probabilities.max()).astype(float)
            / self.config.temperature
        )
        top = [
            ClassScore(label=self.classes[index], score=odds[index] / odds.sum())
            for index in np.argsort(-odds, kind="stable")[:TOP]
        ]
        return ClassPrediction(
            **dict(top[0]),
            filename=filename,
            width=given.width,
            height=given.height,
            top=top,
            abstain=top[0].score < self.config.abstain_below,
            unfamiliar=output.is_unfamiliar,
        )

    def scorer(self, manifest: Manifest[str]) -> ClassScorer:
        return ClassScorer(self.classes, self.config)

    def reference_samples(self, manifest: Manifest[str]) -> int:
        return (
            0 if self.references else min(manifest.counts()["train"], familiarity.MOST_REFERENCES)
        )

    def validation_watcher(self, manifest: Manifest[str]) -> Watcher:
        wanted = {sample.digest for sample in self._reference_samples(manifest, "val")}

        def watch(sample: Sample[str], given: SquareImage, output: ClassOutput) -> None:
            if sample.digest in wanted:
                self._watched[self.runtime_name, sample.digest] = output.features.copy()

        return watch

    def learn_references(self, manifest: Manifest[str], infer: Infer, context: Reporter) -> None:
        if self.references:  # A frozen network has had them since its head was fitted.
            return
        training, validation = (self._reference_samples(manifest, s) for s in ("train", "val"))
        features = (self._features(s, infer, context, "scoring") for s in (training, validation))
        self.set_references(training, *features)

    def set_references(
        self, training: list[Sample[str]], known: np.ndarray, val: np.ndarray
    ) -> None:
        """`known` are the embeddings of `training`, and `val` those of validation samples."""
        self.references = familiarity.fit(known, val)
        self.references["digests"] = np.array(
            [list(bytes.fromhex(sample.digest)) for sample in training], np.uint8
        )

    def adapt_references(
        self, twin: Self, manifest: Manifest[str], infer: Infer, context: Reporter
    ) -> None:
        """An approximate runtime shifts all features, so it gets its own `unfamiliar` limit."""
        features = twin._features(
            self._reference_samples(manifest, "val"), infer, context, "exporting"
        )
        self.references[f"limit-{twin.runtime_name}"] = familiarity.limit_for(
            self.references, features
        )

    def _reference_samples(self, manifest: Manifest[str], split: str) -> list[Sample[str]]:
        samples = manifest.of(split)
        ordered = by_turns(samples) if split == "train" else sorted(samples, key=lambda s: s.digest)
        return ordered[: familiarity.MOST_REFERENCES]

    def _features(
        self, samples: list[Sample[str]], infer: Infer, context: Reporter, phase: Phase
    ) -> np.ndarray:
        keys = [(self.runtime_name, sample.digest) for sample in samples]
        if all(key in self._watched for key in keys):
            return np.stack([self._watched[key] for key in keys])
        outputs = infer(self, map_ahead(lambda sample: self.read(sample.path), samples, 1))
        return np.stack([g.features for _, g in context.track(phase, outputs, len(samples))])
