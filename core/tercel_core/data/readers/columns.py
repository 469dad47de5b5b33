"""Decides which of a table's columns is which."""

import re
from collections.abc import Iterable, Sequence

from tercel_core.errors import InvalidInput, did_you_mean, listing

# Each the likeliest first, as `plain` spells them.
IMAGE_COLUMNS = (
    "filename", "filepath", "imagepath", "imagefile", "imagename", "imgpath", "imgname", "path",
    "file", "fname", "image", "img", "images", "photo", "picture", "pixelvalues", "imageid",
    "imgid", "idcode", "id", "name",
)  # fmt: skip
LABEL_COLUMNS = (
    "label", "labels", "class", "classname", "labelname", "category", "target", "classid",
    "categoryid", "labelid", "diagnosis", "species",
)  # fmt: skip
MASK_COLUMNS = ("mask", "annotation", "segmentation", "label", "labels", "seg", "gt")
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "datasets")
SHAPE_COLUMN = re.compile(
    r"b?box(es|[xywh]\w*|left)?|boundingbox\w*|[xy](min|max|cent(er|re)|tl)|min[xy]|cent(er|re)[xy]|x1"
    r"|\w*(wkt|polygons?)\w*|geometry|(key)?points|coordinates|encodedpixels|predictionstring"
)
BOX_SIDES = ({"x", "y", "w", "h"}, {"x", "y", "width", "height"}, {"left", "top"}, {"cx", "cy"})


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def give_shapes(columns: Iterable[str]) -> bool:
    """Whether a table with these columns says where things are in its images."""
    names = set(map(plain, columns))
    return any(map(SHAPE_COLUMN.fullmatch, names)) or any(box <= names for box in BOX_SIDES)


def choose(
    field: str,
    named: str | None,
    likely: Sequence[str],
    usual: Sequence[str],
    table: str,
    possible: Sequence[str],
) -> str:
    """The column that `dataset.<field>` names, or the only likely one, or that of a usual name."""
    if named:
        if found := [name for name in possible if plain(name) == plain(named)]:
            return named if named in found else found[0]
        hint = did_you_mean(named, possible) or f" It has {listing(possible, 12) or 'no other'}."
        raise InvalidInput("unknown_column", f"dataset.{field}: {table} has no {named!r}.{hint}")
    fitting = likely if len(likely) == 1 else [name for name in likely if plain(name) in usual]
    if len(fitting) == 1:
        return fitting[0]
    raise InvalidInput(
        "ambiguous_layout",
        f"{table} should have one {field.replace('_', ' ')}, and has "
        f"{listing(fitting or likely, 12) or 'none'}. Name it in dataset.{field}.",
    )
