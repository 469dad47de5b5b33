"""What a tracker must take."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tercel_core.state.storage.keys import job_key
from tercel_core.state.storage.store import Store


@dataclass(frozen=True)
class TrackedJob:
    id: str
    name: str
    attempt: int
    spec: dict[str, Any]
    store: Store

    @property
    def key(self) -> str:
        return job_key(self.id)


class Tracker(Protocol):
    # Where a user finds the copy: a URL or a folder.
    location: str

    def configure(self, spec: dict[str, Any]) -> None: ...

    def resume(self, step: int) -> None:
        """What was logged past this step will be logged again."""

    def scalars(self, values: dict[str, float], step: int) -> None: ...

    def pictures(self, name: str, pictures: list[tuple[Path, str]], step: int) -> None:
        """Each picture is a file with its caption."""

    def table(self, name: str, header: list[str], rows: list[list[Any]], step: int) -> None: ...

    def keep_model(self, fetch: Callable[[], Path]) -> None:
        """A tracker that keeps models calls `fetch` for the bundle that the job has added."""

    def finish(self, succeeded: bool) -> None: ...
