"""Parameters and list shapes that several routes share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, Field

from tercel_core.state.jobs import jobs
from tercel_core.state.service import Service
from tercel_core.state.tables import Job

Item = TypeVar("Item")
Row = TypeVar("Row")
Revision = Annotated[int | None, Query(ge=0, lt=2**31, description="By default, the latest.")]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(None, description="Pass it as `cursor` for the next page.")


@dataclass
class Paging:
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,9}$")] = None

    @property
    def position(self) -> int | None:
        return int(self.cursor) if self.cursor else None

    def keyed(
        self, rows: Sequence[Row], key: Callable[[Row], int], view: Callable[[Row], Item]
    ) -> Page[Item]:
        """A page of rows that were fetched from the cursor on, one more than the limit."""
        shown = rows[: self.limit]
        more = len(rows) > self.limit
        return Page(items=[view(row) for row in shown], next=str(key(shown[-1])) if more else None)

    def sliced(self, everything: Sequence[Row], view: Callable[[Row], Item]) -> Page[Item]:
        start = self.position or 0
        end = start + self.limit
        items = [view(row) for row in everything[start:end]]
        return Page(items=items, next=str(end) if end < len(everything) else None)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Paged = Annotated[Paging, Depends()]
TheService = Annotated[Service, Depends(_service)]


def _job(job_id: str, service: TheService) -> Job:
    with service.database.read() as session:
        return jobs.get(session, job_id)


TheJob = Annotated[Job, Depends(_job)]
