"""Collects what a detection reader finds, and turns it into a manifest with findings."""

from dataclasses import dataclass, field, replace

from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.walk import File, natural_order
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import SPLITS, Split


@dataclass
class Annotated:
    format: str
    index: ImageIndex
    samples: dict[File, Sample[Boxes]] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    left_out: set[File] = field(default_factory=set)

    def add(self, image: File | None, named: str, target: Boxes, split: Split | None) -> None:
        if image is None:
            self.missing.append(named)
            return
        if earlier := self.samples.get(image):
            self.repeated.append(image.name)
            if SPLITS.index(earlier.split or "train") >= SPLITS.index(split or "train"):
                return
        self.samples[image] = Sample(image.name, image.path, target, split)

    def refuse(self, where: str, reason: object, image: File | None) -> None:
        """An image with only some of its boxes would teach that the others are background."""
        self.unreadable[where] = f"{reason!s:.120}"
        if image:
            self.left_out.add(image)

    def manifest(self, classes: list[str]) -> Manifest[Boxes]:
        samples = [sample for image, sample in self.samples.items() if image not in self.left_out]
        reasons = listing((f"{where}: {why}" for where, why in self.unreadable.items()), most=3)
        if not samples:
            cause = reasons or f"These images were not found: {listing(self.missing)}"
            raise InvalidInput("empty_dataset", f"No annotated image can be used. {cause}.")
        if any(sample.split for sample in samples):
            samples = [replace(sample, split=sample.split or "train") for sample in samples]
        labels = {box.label for sample in samples for box in sample.target.boxes}
        classes = list(dict.fromkeys([*classes, *sorted(labels, key=natural_order)]))
        known = self.samples.keys() | self.left_out
        return (
            Manifest(self.format, classes, sorted(samples, key=lambda sample: sample.name))
            .noting(
                "unreadable_annotations",
                "Annotations that cannot be read are left out, with their images",
                list(self.unreadable),
                f"{reasons}.",
                self.unreadable,
            )
            .noting(
                "missing_images",
                "Annotated images are absent, or their names are ambiguous",
                self.missing,
                "Add them, or give their folders in the annotations.",
            )
            .noting(
                "unlabelled_files",
                "Images that no annotation mentions are left out",
                [image.name for image in self.index.images if image not in known],
                "To use one as a negative, give it an annotation with no boxes.",
            )
            .noting(
                "repeated_annotations",
                "Images are annotated more than once; the first in the most held-out split counts",
                self.repeated,
                "Keep one annotation of each.",
            )
        )


def note_keypoints(manifest: Manifest[Boxes], images: list[str]) -> Manifest[Boxes]:
    return manifest.noting(
        "keypoints_not_used",
        "Objects have keypoints, and only their boxes are read",
        images,
        "A detector finds the objects, but not their points.",
    )


def numbered_class(text: str, names: list[str]) -> str:
    """A number past the list stays a number, and is then reported as an unknown class."""
    number = float(text)
    if not number.is_integer() or number < 0:
        raise ValueError(f"{text} is not a class number")
    return names[int(number)] if number < len(names) else str(int(number))
