"""Multi-label classification, as the runs see it."""

from collections import Counter
from typing import Any

from tercel_core.analysis.corrected_samples import with_tag_decided
from tercel_core.context import Workspace
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, did_you_mean, listing
from tercel_core.spec.annotations import Annotation
from tercel_core.spec.review import TAG_ACTIONS, Decision
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.multi_label import labels
from tercel_core.tasks.multi_label.candidates import TagLadder
from tercel_core.tasks.multi_label.head import TagHead, Tags
from tercel_core.tasks.multi_label.model import TagModel
from tercel_core.tasks.shared_fields import PooledSpec
from tercel_core.tasks.whole_image import defaults
from tercel_core.tasks.whole_image.task import PooledTask


class MultiLabel(PooledTask[Tags, PooledSpec]):
    model, head = TagModel, TagHead
    fewest_classes = 1
    check_labels = staticmethod(labels.suspects_among)
    resolve = staticmethod(defaults.resolve)
    propose = staticmethod(TagLadder.propose)
    review = staticmethod(labels.review_tags)

    def read(self, files: list[File], spec: PooledSpec, context: Workspace) -> Manifest[Tags]:
        manifest = self._checked(files, spec, spec.classes, context)
        if unknown := [name for name in spec.classes or () if name not in manifest.classes]:
            hint = (
                did_you_mean(unknown[0], manifest.classes) or f" Use {listing(manifest.classes)}."
            )
            raise InvalidInput(
                "unknown_classes", f"classes: no image has {listing(unknown)}.{hint}"
            )
        return labels.keep_tags(
            manifest, spec.classes or manifest.classes, "Tags that the spec omits"
        )

    def read_for(
        self, model: AnyModel, files: list[File], spec: PooledSpec, context: Workspace
    ) -> Manifest[Tags]:
        return self.known_to(model, self._checked(files, spec, model.classes, context))

    def known_to(self, model: AnyModel, manifest: Manifest[Tags]) -> Manifest[Tags]:
        return labels.keep_tags(manifest, model.classes, "Tags that the model lacks")

    def correct(self, sample: Sample[Tags], decision: Decision) -> Sample[Tags] | None:
        if decision.action not in TAG_ACTIONS:
            return None
        return labels.with_tags(sample, with_tag_decided(sample.target, decision))

    def annotate(
        self, sample: Sample[Any], annotation: Annotation, classes: list[str]
    ) -> Sample[Tags]:
        return labels.with_tags(sample, annotation.labels)

    def count_classes(self, manifest: Manifest[Tags], samples: list[Sample[Tags]]) -> Counter[str]:
        return labels.tag_counts(samples)

    def _checked(
        self, files: list[File], spec: PooledSpec, names: list[str] | None, context: Workspace
    ) -> Manifest[Tags]:
        manifest = check_images(read_as(self.name, files, spec.dataset, names), context)
        return labels.join_copies(manifest) if manifest.format == "class_folders" else manifest


TASK = MultiLabel()
