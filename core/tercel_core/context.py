"""Where a run reads and writes, who listens to it, and how it is told to end."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from PIL import Image

from tercel_core.errors import Interrupted
from tercel_core.files import write_atomically
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.events import Event, Listener, Measured, Progressed, Warned
from tercel_core.spec.growth import Growth
from tercel_core.spec.results import Phase, Progress
from tercel_core.spec.review import Correction

Item = TypeVar("Item")
SECONDS_BETWEEN_REPORTS = 0.5


class Library(Protocol):
    """The data sets that a service keeps by id."""

    def source_of(self, dataset_id: str) -> DatasetSpec:
        """Where its files are. An upload's source is its own id."""

    def copy_upload(self, dataset_id: str, target: Path) -> None: ...

    def corrections(self, dataset_id: str, revision: int) -> list[Correction]: ...


class Rendezvous(NamedTuple):
    """Where node 0 awaits the others, and a hash of the data that it has read."""

    address: str
    port: int
    data: str


class Nodes(Protocol):
    """This worker's place among those that train one job."""

    number: int
    # The network interface on which they reach each other.
    interface: str

    def invite(self, rendezvous: Rendezvous) -> None: ...

    def dismiss(self) -> None: ...


class Reporter:
    """All that most stages need of a run: its output folder, its listener and its progress."""

    output: Path
    listener: Listener
    interrupt: threading.Event
    progress: Progress
    _reported = 0.0

    def emit(self, event: Event) -> None:
        self.listener(event)

    def warn(self, code: str, detail: str) -> None:
        self.emit(Warned.of(code, detail))

    def keep_picture(self, picture: Image.Image, path: str) -> str:
        """Save a JPEG under this path in the output folder, and return the path."""
        file = BytesIO()
        picture.save(file, "JPEG", quality=92, subsampling=0)
        write_atomically(self.output / path, file.getvalue())
        return path

    def report(self, phase: Phase, **changes: float | None) -> None:
        """Update the progress. Listeners hear of each new phase, and otherwise twice a second."""
        due = time.monotonic() - self._reported >= SECONDS_BETWEEN_REPORTS
        new_phase = phase != self.progress.phase
        cleared = {"phase_fraction": None} if new_phase else {}
        self.progress = self.progress.model_copy(update={"phase": phase, **cleared, **changes})
        if due or new_phase:
            self._reported = time.monotonic()
            self.emit(Progressed(progress=self.progress))

    def track(self, phase: Phase, items: Iterable[Item], total: int) -> Iterator[Item]:
        """Pass the items through, reporting on the way and heeding an interrupt."""
        self.report(phase, phase_fraction=0.0)
        for done, item in enumerate(items, 1):
            if self.interrupt.is_set():
                raise Interrupted
            yield item
            self.report(phase, phase_fraction=min(1.0, done / total))


class Workspace(Reporter):
    """Also the cache and the pretrained weights, which a task needs to check and prepare data."""

    cache: Path | None
    cache_limit_bytes: int
    weights: Path | None
    data_roots: list[Path] | None
    holds: list[object]
    started: float
    # A sweep's trial stops before closing, which the sweep then does for the winner alone.
    is_trial: bool = False

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def cache_folder(self) -> Path:
        return self.cache or self.output / "cache"


@dataclass
class RunContext(Workspace):
    output: Path
    listener: Listener = lambda event: None
    cache: Path | None = None
    cache_limit_bytes: int = 20 * 2**30
    weights: Path | None = None
    data_roots: list[Path] | None = None
    library: Library | None = None
    largest_dataset_bytes: int = 100 * 2**30
    device: str | None = None
    # If false, a trained model has no ONNX graphs and PyTorch serves it.
    exports: bool = True
    checkpoint_seconds: float = 60.0
    # How long a rank may be frozen.
    silence_seconds: float = 60.0
    # The metrics that the listener has heard but not stored yet. Checkpoints carry them.
    unrecorded: Callable[[], list[Measured]] = list
    # Stop ends training early and keeps the model; interrupt saves the state and raises.
    stop: threading.Event = field(default_factory=threading.Event)
    interrupt: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.monotonic)
    progress: Progress = field(default_factory=Progress)
    # The cache entries that the run reads, kept from eviction for as long as the context lives.
    holds: list[object] = field(default_factory=list, repr=False)
    # Of one of the library's data sets, up to a revision or else the latest.
    growth: Callable[[str, int | None], Growth] = lambda dataset_id, revision: Growth()
    nodes: Nodes | None = None
    is_trial: bool = False
