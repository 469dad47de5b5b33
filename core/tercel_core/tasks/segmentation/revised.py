"""Masks that a revision has redrawn, and class lists that it has made longer."""

from dataclasses import replace
from itertools import count
from typing import Any

from tercel_core.data.decoding.regions import Drawing
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import IGNORE, MaskCoding
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.shapes.run_codes import coco_runs
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.spec.annotations import Annotation
from tercel_core.tasks.segmentation.labels import NO_CODE
from tercel_core.tasks.segmentation.survey import Truth, surveyed


def annotate(
    sample: Sample[Any], annotation: Annotation, classes: list[str]
) -> Sample[Truth] | None:
    regions = tuple(
        (IGNORE if r.label is None else classes.index(r.label), coco_runs(dict(r.rle)))
        for r in annotation.regions
    )
    image = sample.target.pair.image if sample.target else sample.path
    try:
        drawn = surveyed(replace(sample, target=Pair(image, Drawing((), regions), sample.name)))
    except TercelError:  # It is a volume, or the regions are of another size.
        return None
    return replace(drawn, target=replace(drawn.target, coding=MaskCoding((*range(len(classes)),))))


def with_classes(manifest: Manifest[Truth], classes: list[str]) -> Manifest[Truth]:
    """No file's pixel has a new class. It gets an unused value, for the model to record."""
    if len(classes) >= IGNORE:
        raise InvalidInput("too_many_classes", f"Masks hold {IGNORE - 1} classes at most.")
    own = [classes[0], *manifest.classes[1:]]

    def recoded(truth: Truth) -> Truth:
        codes = dict(zip(own, truth.coding.codes, strict=False))
        return replace(truth, coding=MaskCoding(tuple(codes.get(n, NO_CODE) for n in classes)))

    stated = dict(zip(own, manifest.mask_codes, strict=False))
    unused = (code for code in count() if code not in manifest.mask_codes)
    return replace(
        manifest,
        classes=classes,
        samples=[replace(s, target=recoded(s.target)) for s in manifest.samples],
        mask_codes=tuple(stated[name] if name in stated else next(unused) for name in classes),
    )
