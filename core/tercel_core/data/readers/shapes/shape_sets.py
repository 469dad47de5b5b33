"""Turns the shapes and tags that a format gives each image into the labels of any task."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.decoding.regions import Drawing, Region
from tercel_core.data.instances import DrawnObjects, Outlined
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim
from tercel_core.data.readers.shapes.annotated import Annotated
from tercel_core.data.readers.spellings import respellings
from tercel_core.data.walk import File, natural_order, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import Split

OUTLINE_TASKS, TAG_TASKS = (
    ("segmentation", "instance_segmentation"),
    ("classification", "multi_label"),
)
TASKS = ("detection", *OUTLINE_TASKS, *TAG_TASKS)
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
SPECIAL_VALUES = {"background": 0, "_background_": 0, "__ignore__": IGNORE}


class Shape(NamedTuple):
    label: str
    # None for a point or a line.
    region: Region | None
    is_box: bool = False
    # Shapes of one class that share this are parts of one object.
    group: str | None = None
    is_crowd: bool = False


@dataclass
class Item:
    """What one annotation says of one image."""

    source: File
    named: str
    image: File | None
    shapes: list[Shape] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    stated_shape: tuple[int, int] | None = None
    split: Split | None = None
    error: str = ""
    # False where the tool shows no sign that a person has worked on it.
    is_edited: bool = True

    def state(self, height: Any, width: Any) -> None:
        size = int(height or 0), int(width or 0)
        self.stated_shape = size if all(size) else None


@dataclass
class ShapeSet:
    format: str
    index: ImageIndex
    items: list[Item] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    @contextmanager
    def item(self, source: File, named: str, image: File | None) -> Iterator[Item]:
        """What goes wrong inside leaves out this image alone."""
        self.items.append(item := Item(source, named.encode(errors="replace").decode(), image))
        try:
            yield item
        except (*MALFORMED, InvalidInput) as error:
            item.error = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or "?"

    def claim(self, files: list[File]) -> Claim:
        shapes = [shape for item in self.items for shape in item.shapes]
        are_boxes = Counter(shape.is_box for shape in shapes if shape.region)
        if are_boxes:
            return Claim(
                files, "detection" if are_boxes[True] >= are_boxes[False] else "segmentation"
            )
        if tagged := [len(set(item.tags)) for item in self.items if item.tags]:
            has_several = 20 * sum(count > 1 for count in tagged) > len(tagged)
            return Claim(files, "multi_label" if has_several else "classification")
        return Claim(files)

    def manifest(self, task: str, names_give_splits: bool = True) -> Manifest[Any]:
        self._spell_alike()
        found, is_tags = Annotated(self.format, self.index), task in TAG_TASKS
        items = {}
        for item in self.items:
            if item.error:
                where = item.source.name
                where += "" if item.named == where else f": {item.named}"
                found.refuse(where, item.error, item.image)
            elif item.tags or task != "classification":
                folders = item.image.parts[:-1] if item.image else ()
                # A file for one image may be named after it, and so say nothing of its split.
                own = item.source.parts[: -1 if item.named == item.source.name else None]
                split = item.split or (
                    split_in(own) or split_in(folders) if names_give_splits else None
                )
                target = _boxes(item)
                items[id(target)] = item, target
                found.add(item.image, item.named, target, split)
        manifest = found.manifest([] if is_tags else self.classes)
        used = [items[id(sample.target)][0] for sample in manifest.samples]
        if is_tags:
            return _as_tags(manifest, used, task)
        shapes = [shape for item in used for shape in item.shapes]
        if not any(shape.region for shape in shapes) and (shapes or any(i.tags for i in used)):
            raise InvalidInput(
                "no_annotations",
                f"The {self.format} files hold no box or outline; points and lines are not read. "
                "Draw the objects as boxes or polygons.",
            )
        manifest = manifest.noting(
            "unused_shapes",
            "Points, lines and the like have no area, and are not used",
            [s.name for s, item in _with(manifest, used) for x in item.shapes if not x.region],
            "Draw them as boxes or polygons if they are wanted.",
        )
        if task not in OUTLINE_TASKS:
            return manifest
        if not any(shape.region for shape in shapes):
            raise InvalidInput(
                "no_annotations", "No object has an outline. For boxes, set task to 'detection'."
            )
        return (_as_masks if task == "segmentation" else _as_objects)(manifest, used).noting(
            "boxes_as_masks",
            "Boxes are filled in, as if they were the objects' outlines",
            [s.name for s, item in _with(manifest, used) for shape in item.shapes if shape.is_box],
            "To learn them as boxes, set task to 'detection'.",
        )

    def _spell_alike(self) -> None:
        """Before the classes become a mask's values, which cannot be merged by name."""
        labels = {shape.label for item in self.items for shape in item.shapes}
        if new := respellings({*labels, *self.classes}):
            self.classes = [new.get(name, name) for name in self.classes]
            for item in self.items:
                item.shapes = [s._replace(label=new.get(s.label, s.label)) for s in item.shapes]


def _boxes(item: Item) -> Boxes:
    shapes = [(shape.label, shape.region) for shape in item.shapes if shape.region]
    boxes = []
    are_relative = any(region.is_relative for _, region in shapes)
    for label, region in shapes:
        height, width = (item.stated_shape if are_relative > region.is_relative else None) or (1, 1)
        x0, y0, x1, y1 = region.bounds()
        boxes.append(Box(label, x0 / width, y0 / height, x1 / width, y1 / height))
    return Boxes(tuple(boxes), are_relative, item.stated_shape)


def _with(manifest: Manifest[Any], items: list[Item]) -> Iterator[tuple[Sample[Any], Item]]:
    return zip(manifest.samples, items, strict=True)


def _as_masks(manifest: Manifest[Any], items: list[Item]) -> Manifest[Pair]:
    drawn = {shape.label for item in items for shape in item.shapes if shape.region}
    names = [name for name in manifest.classes if name in drawn and name not in SPECIAL_VALUES]
    if len(names) >= IGNORE - 1:
        raise InvalidInput(
            "too_many_classes",
            f"Masks can have {IGNORE - 2} classes, not {len(names)}. Merge some.",
        )
    values = {name: value for value, name in enumerate(names, 1)} | SPECIAL_VALUES
    samples = []
    for sample, item in _with(manifest, items):
        regions = tuple((values[s.label], s.region) for s in item.shapes if s.region)
        pair = Pair(sample.path, Drawing((item.source.path,), regions), item.source.name)
        samples.append(replace(sample, target=pair))
    codes = tuple(range(len(names) + 1))
    return replace(manifest, classes=["background", *names], samples=samples, mask_codes=codes)


def _as_objects(manifest: Manifest[Any], items: list[Item]) -> Manifest[DrawnObjects]:
    """What is marked to be ignored counts as a crowd of every class."""
    names, samples = [name for name in manifest.classes if name not in SPECIAL_VALUES], []
    for sample, item in _with(manifest, items):
        groups: dict[tuple[str, object, bool], list[Region]] = defaultdict(list)
        for number, (label, region, _, group, is_crowd) in enumerate(item.shapes):
            if region and label not in SPECIAL_VALUES:
                groups[label, group or number, is_crowd].append(region)
            elif region and SPECIAL_VALUES[label] == IGNORE:
                groups |= {(name, number, True): [region] for name in names}
        objects = (Outlined(key[0], tuple(parts), key[2]) for key, parts in groups.items())
        samples.append(replace(sample, target=DrawnObjects((item.source.path,), tuple(objects))))
    return replace(manifest, classes=names, samples=samples)


def _as_tags(manifest: Manifest[Any], items: list[Item], task: str) -> Manifest[Any]:
    tagged = [(sample, sorted(set(item.tags))) for sample, item in _with(manifest, items)]
    if task == "multi_label":
        samples = [replace(sample, target=tuple(tags)) for sample, tags in tagged]
    else:
        samples = [
            replace(s, target=tags[0], stratum=tags[0]) for s, tags in tagged if not tags[1:]
        ]
    if not samples:
        raise InvalidInput("no_classes", "No image has just one tag. Give each one class.")
    kept = {sample.name for sample in samples}
    classes = sorted(
        {tag for s, tags in tagged if s.name in kept for tag in tags}, key=natural_order
    )
    return replace(manifest, classes=classes, samples=samples).noting(
        "conflicting_labels",
        "Images with more than one tag are left out",
        [sample.name for sample, _ in tagged if sample.name not in kept],
        "Keep one class for each.",
    )
