"""Class names that differ only in Unicode composition, as é and e with an accent do, are one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.pairs import Pair


def respellings(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For the names that change: to the known spelling, or else the composed one of several.

    A sole spelling stays, as stored models and corrections have it.
    """
    composed = {name: normalize("NFC", name) for name in names}
    chosen = {name: name for name, count in Counter(composed.values()).items() if count > 1}
    chosen |= {normalize("NFC", name): name for name in known}
    return {name: chosen[key] for name, key in composed.items() if chosen.get(key, name) != name}


def spelled_alike(manifest: Manifest[Any], known: Iterable[str] | None) -> Manifest[Any]:
    """`known` are the spec's or the model's classes."""
    if not (new := respellings(manifest.classes, known or ())):
        return manifest
    classes = list(dict.fromkeys(new.get(name, name) for name in manifest.classes))
    if len(classes) < len(manifest.classes) and isinstance(manifest.samples[0].target, Pair):
        return manifest  # A legend gives them different values in the masks.
    samples = [_respelled(sample, new) for sample in manifest.samples]
    return replace(manifest, classes=classes, samples=samples)


def _respelled(sample: Sample[Any], new: dict[str, str]) -> Sample[Any]:
    target = sample.target
    if isinstance(target, str):
        target = new.get(target, target)
    elif isinstance(target, Boxes):
        boxes = (box._replace(label=new.get(box.label, box.label)) for box in target.boxes)
        target = replace(target, boxes=tuple(boxes))
    elif type(target) is tuple:
        target = tuple(dict.fromkeys(new.get(tag, tag) for tag in target))
    return replace(sample, target=target, stratum=new.get(sample.stratum, sample.stratum))
