"""Small files that say which mask value is which class."""

from dataclasses import replace

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.text import class_name
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput

BACKGROUND = "background"


def with_legend(
    manifest: Manifest[Pair], file: File, entries: list[tuple[int, str]]
) -> Manifest[Pair]:
    """`entries` are codes with their names. The background is the one so named, or black."""
    try:
        names = {code: class_name(name) for code, name in entries}
        if not names or len(names) < len(set(entries)):
            raise ValueError("it lists no class, or gives two classes one value")
    except ValueError as error:
        raise unusable(file, error) from None
    first = next((code for code in names if names[code].lower() == BACKGROUND), 0)
    names = {first: BACKGROUND} | names
    given = list(names.values())
    classes = [f"{n} ({at})" if n in given[:at] else n for at, n in enumerate(given)]
    return replace(manifest, classes=classes, mask_codes=tuple(names))


def unusable(file: File, error: Exception) -> InvalidInput:
    return InvalidInput(
        "unreadable_annotations",
        f"{file.name} does not pair classes with mask values ({error!s:.120}). Export it again, or "
        "set dataset.format to 'mask_folders'.",
    )
