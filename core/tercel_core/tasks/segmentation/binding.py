"""Which mask value each class name is bound to, and what to say where that is in doubt."""

from dataclasses import replace

from tercel_core.data.decoding.mask_images import COLOUR, value_of
from tercel_core.data.manifest import Manifest
from tercel_core.data.mask_coding import MaskCoding
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.results import Finding
from tercel_core.tasks.segmentation.labels import NO_CODE, label, total_census
from tercel_core.tasks.segmentation.survey import Truth

MOST_NAMED = 12


def bound(
    manifest: Manifest[Truth],
    names: list[str] | None,
    coding: MaskCoding | None,
    ignored: int | None,
) -> Manifest[Truth]:
    """The labelled data set to train on."""
    labelled = label(manifest, names, coding, ignored)
    if coding:
        return _require_held_values(labelled)
    return note_guessed_colours(labelled) if names else labelled


def class_values(manifest: Manifest[Truth]) -> dict[str, int | str]:
    codes = zip(manifest.classes, manifest.mask_codes, strict=True)
    return {name: value_of(code) for name, code in codes if code != NO_CODE}


def note_guessed_colours(manifest: Manifest[Truth]) -> Manifest[Truth]:
    """For names that came without values. Indices and levels have an order; colours have none."""
    foreground = manifest.mask_codes[1:]
    if len(foreground) < 2 or max(foreground) < COLOUR:
        return manifest
    pairs = [f"{name} {value}" for name, value in class_values(manifest).items()]
    detail = (
        f"The class names were given to the masks' colours in order: {listing(pairs, MOST_NAMED)}. "
        'If that is wrong, write `classes` as a map, such as {"road": "#ff0000"}.'
    )
    guess = Finding(code="colours_named_in_order", detail=detail, count=len(pairs), samples=pairs)
    return replace(manifest, findings=[*manifest.findings, guess])


def _require_held_values(manifest: Manifest[Truth]) -> Manifest[Truth]:
    """For values that were given. A JPEG's are only near them, so it is left to the decoding."""
    census, given = total_census(manifest), manifest.mask_codes
    others = [code for code, _ in census.pixels.most_common() if code != given[0]]
    if others and "lossy" not in census.storages and set(others).isdisjoint(given):
        kind = " Those are palette indices, so give numbers." * ("indices" in census.storages)
        raise InvalidInput(
            "too_few_classes",
            f"No mask holds any of the classes' values ({listing(map(value_of, given[1:]))}). "
            f"Beside the background they hold {listing(map(value_of, others), MOST_NAMED)}.{kind}",
        )
    return manifest
