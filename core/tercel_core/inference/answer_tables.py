"""For each kind of target, a table's columns after the file's name, and an answer's rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

Rows = Iterator[Sequence[object]]
Table = tuple[Sequence[str], Callable[[Any], Rows]]
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _fields(names: Sequence[str], classes: list[str]) -> Table:
    return names, lambda answer: iter([[getattr(answer, name) for name in names]])


def _tags(classes: list[str]) -> Table:
    def rows(answer: Any) -> Rows:
        yield ["|".join(tag.label for tag in answer.labels), *map(answer.scores.get, classes)]

    return ["labels", *classes], rows


def _objects(field: str, names: Sequence[str], classes: list[str]) -> Table:
    def rows(answer: Any) -> Rows:
        """An image with no object keeps a row."""
        for each in (objects := getattr(answer, field)) or [None]:
            yield [len(objects), *(getattr(each, name, None) for name in names)]

    return ["count", *names], rows


def _areas(classes: list[str]) -> Table:
    def rows(answer: Any) -> Rows:
        whole = sum(answer.areas.values())
        for name, area in answer.areas.items():
            yield [name, area, area / whole, (answer.sizes or {}).get(name), answer.size_unit]

    return ["class", "area", "share", "size", "size_unit"], rows


TABLES: dict[str, Callable[[list[str]], Table]] = {
    "tags": partial(_fields, ("label", "score", "abstain", "unfamiliar")),
    "tag_sets": _tags,
    "numbers": partial(_fields, ("value",)),
    "boxes": partial(_objects, "boxes", ("label", "score", *CORNERS)),
    "instances": partial(_objects, "instances", ("label", "score", "area", *CORNERS)),
    "masks": _areas,
    "heat_maps": partial(_fields, ("anomalous", "score", "threshold")),
}
