"""A check's samples with a revision's corrections laid over them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from tercel_core.analysis.corrections import Logged, SampleState, is_same_box
from tercel_core.analysis.sample_file import SampleFile, SampleFilter
from tercel_core.spec.annotations import FIELD_OF_TARGET, AnnotatedBox, Annotation
from tercel_core.spec.dataset import UNLABELLED
from tercel_core.spec.instances import Instance
from tercel_core.spec.report import Report
from tercel_core.spec.review import Decision, Origin
from tercel_core.spec.samples import IndexedSample, LabelledBox, LabelledInstance
from tercel_core.spec.tasks import schema_of

# A label, four corners, and whether it is ignored.
AnyBox = tuple[str, float, float, float, float, bool]
States = Mapping[int, SampleState[Any]]


def corrected_samples(
    file: SampleFile, states: States, wanted: SampleFilter, after: int = 0, scattered: bool = False
) -> Iterator[IndexedSample]:
    """`states` are by the samples' numbers."""
    report = file.report()
    for sample in file.samples(wanted, after, states.keys(), scattered):
        if state := states.get(sample.number):
            if state.is_excluded:
                continue
            correct(sample, state, report)
        if wanted.label in (None, *sample.classes) and wanted.split in (None, sample.split):
            yield sample


def correct(sample: IndexedSample, state: SampleState[Any], report: Report) -> None:
    annotation, target = state.annotation, schema_of(report.task).target
    if sample.split == UNLABELLED:
        if not state.split:
            return
        sample.split = state.split
        if target in FIELD_OF_TARGET:
            annotation = annotation or Annotation()
        elif state.value is not None:
            sample.value, sample.classes = state.value, report.classes
        else:
            sample.label = state.label
    if annotation:
        _annotate(sample, annotation, target, report.classes)
    if state.origin:
        sample.origin = cast(Origin, state.origin)
    _correct(sample, state)


def varied_samples(
    file: SampleFile, states: States, wanted: SampleFilter, most: int
) -> list[IndexedSample]:
    """From each class in turn, and from all over the list."""
    labels = [wanted.label] if wanted.label else [*file.report().classes[:most], None]
    filters = (replace(wanted, label=label) for label in labels)
    turns = [corrected_samples(file, states, each, scattered=True) for each in filters]
    found: dict[int, IndexedSample] = {}
    while turns and len(found) < most:
        turn = turns.pop(0)
        if sample := next((sample for sample in turn if sample.number not in found), None):
            found[sample.number] = sample
            turns.append(turn)
    return list(found.values())


def box_within(decision: Logged | Decision | AnnotatedBox, size: Sequence[int]) -> AnyBox | None:
    """Clipped to an image of this width and height. None if it lies outside."""
    left, top, right, bottom = map(min, decision.box or (), (*size, *size))
    if left >= right or top >= bottom:
        return None
    return str(decision.label), left, top, right, bottom, False


def with_box_decided(boxes: Sequence[AnyBox], box: AnyBox, action: str) -> list[AnyBox]:
    if action == "reject_box":
        return [b for b in boxes if b[0] != box[0] or not is_same_box(b[1:5], box[1:5])]
    return [*boxes] if box in boxes else [*boxes, box]


def with_instance_decided(
    objects: Sequence[Instance], decision: Logged | Decision, shape: tuple[int, ...]
) -> list[Instance] | None:
    """None for an accepted object with no mask that fits an image of this shape."""
    if decision.action == "reject_box":
        box = decision.box or ()
        return [o for o in objects if o.label != decision.label or not is_same_box(o[1:5], box)]
    new = decision.rle and Instance.decoded(str(decision.label), dict(decision.rle), shape)
    return list(dict.fromkeys([*objects, new])) if new else None


def with_tag_decided(tags: Sequence[str], decision: Logged | Decision) -> list[str]:
    others = {*tags} - {decision.label}
    return sorted(others | {str(decision.label)} if decision.action == "add_tag" else others)


def boxes_in(annotation: Annotation, size: Sequence[int]) -> list[AnyBox]:
    return list(dict.fromkeys(filter(None, (box_within(box, size) for box in annotation.boxes))))


def instances_in(annotation: Annotation, shape: Sequence[int]) -> list[Instance]:
    found = (Instance.decoded(str(r.label), dict(r.rle), shape) for r in annotation.regions)
    return list(dict.fromkeys(filter(None, found)))


def _annotate(
    sample: IndexedSample, annotation: Annotation, target: str, classes: list[str]
) -> None:
    """Ignored boxes stay, as no editor shows them."""
    shape = sample.height or 0, sample.width or 0
    sample.classes = list(dict.fromkeys(annotation.classes))
    if target == "tag_sets":
        sample.labels = sample.classes = sorted(sample.classes)
    elif target == "masks":
        sample.has_mask, sample.regions = True, annotation.regions
        sample.classes = [name for name in classes if name in (classes[0], *sample.classes)]
    elif target == "boxes":
        sample.boxes = list(map(_named, boxes_in(annotation, shape[::-1])))
        sample.ignored_boxes = sample.ignored_boxes or []
    else:
        objects = instances_in(annotation, shape)
        sample.instances = [LabelledInstance(**each.fields(shape)) for each in objects]
        sample.ignored_boxes = sample.ignored_boxes or []


def _named(box: AnyBox) -> LabelledBox:
    return LabelledBox(**dict(zip(LabelledBox.model_fields, box, strict=False)))


def _correct_instances(sample: IndexedSample, state: SampleState[Any]) -> None:
    shape = sample.height or 0, sample.width or 0
    objects = [
        Instance(i.label, i.xmin, i.ymin, i.xmax, i.ymax, False, i.area, i.rle.counts)
        for i in sample.instances or []
    ]
    for decision in state.boxes:
        changed = with_instance_decided(objects, decision, shape)
        objects = objects if changed is None else changed
    sample.instances = [LabelledInstance(**each.fields(shape)) for each in objects]
    sample.classes = list(dict.fromkeys(each.label for each in objects))


def _correct(sample: IndexedSample, state: SampleState[Any]) -> None:
    if sample.label is not None and state.label:
        sample.label, sample.classes = state.label, [state.label]
    if sample.value is not None and state.value is not None:
        sample.value = state.value
    if sample.labels is not None:
        for decision in state.tags.values():
            sample.labels = sample.classes = with_tag_decided(sample.labels, decision)
    if sample.instances is not None:
        _correct_instances(sample, state)
    if sample.boxes is None or not state.boxes:
        return
    boxes: list[AnyBox] = [
        (b.label, b.xmin, b.ymin, b.xmax, b.ymax, is_ignored)
        for is_ignored, some in ((False, sample.boxes), (True, sample.ignored_boxes or []))
        for b in some
    ]
    for decision in state.boxes:
        if box := box_within(decision, (sample.width or 0, sample.height or 0)):
            boxes = with_box_decided(boxes, box, decision.action)
    sample.boxes = [_named(box) for box in boxes if not box[5]]
    sample.ignored_boxes = [_named(box) for box in boxes if box[5]]
    sample.classes = list(dict.fromkeys(box.label for box in sample.boxes))
