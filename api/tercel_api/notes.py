"""Notes and tags on jobs, data sets and versions, and searching the lists by them."""

import json
import unicodedata
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Depends, Query
from pydantic import AfterValidator, BaseModel, Field, StringConstraints
from sqlalchemy import ColumnElement, String, cast

from tercel_core.spec.base import SpecPart
from tercel_core.state.tables import Dataset, Job, ModelVersion, Noted

Composed = AfterValidator(partial(unicodedata.normalize, "NFC"))
Words = Annotated[str, StringConstraints(max_length=10_000, pattern=r"^[^\x00]*$"), Composed]
# With no comma or quote, a tag in quotes cannot match across two in the stored JSON.
Tag = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=50),
    StringConstraints(pattern=r'^[^\x00-\x1f",\\]+$'),
    Composed,
]


class NotedView(BaseModel):
    notes: str = ""
    tags: list[str] = []


class Noting(SpecPart):
    """A field that is left out stays as it is."""

    notes: Words | None = None
    tags: list[Tag] | None = Field(
        None, max_length=50, description="All of them, without commas, quotes or backslashes."
    )

    def write_on(self, row: Noted) -> None:
        row.notes = row.notes if self.notes is None else self.notes
        row.tags = row.tags if self.tags is None else list(dict.fromkeys(self.tags))


@dataclass
class Search:
    q: Annotated[Words | None, Query(description="Words, each in the name, notes or tags.")] = None
    tag: Annotated[list[Tag] | None, Query(max_length=50, description="All must be there.")] = None

    def conditions(self, table: type[Job | Dataset | ModelVersion]) -> list[ColumnElement[bool]]:
        tags, words = cast(table.tags, String), (self.q or "").split()[:20]
        return [tags.icontains(json.dumps(tag), autoescape=True) for tag in self.tag or ()] + [
            table.name.icontains(word, autoescape=True)
            | table.notes.icontains(word, autoescape=True)
            | tags.icontains(json.dumps(word)[1:-1], autoescape=True)
            for word in words
        ]


Searched = Annotated[Search, Depends()]
