"""One of the processes that `launch` starts. Its arguments are FOLDER SIZE RANK."""

import faulthandler
import os
import queue
import sys
import threading
import traceback
from dataclasses import replace
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from tercel_core import subprocesses
from tercel_core.context import RunContext
from tercel_core.errors import Crashed, Interrupted, TercelError
from tercel_core.hardware import lower_priority
from tercel_core.preloading import load_torch_and_timm
from tercel_core.watchdog import start_heartbeat


class Launcher:
    """The line to the process that started the ranks. When that closes, this rank ends."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._is_main = rank == 0
        self._line = Client(str(folder / "socket"))
        self._answers: queue.Queue[Any] = queue.Queue()
        self.plan, self.device_type, fields = self._line.recv()
        voice: dict[str, Any] = {"listener": self.tell, "unrecorded": self._ask}
        self.context = RunContext(**fields, **(voice if self._is_main else {}))
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, message: object) -> None:
        self._line.send(message)

    def _ask(self) -> Any:
        self.tell(None)
        return self._answers.get()

    def _listen(self) -> None:
        try:
            while True:
                message = self._line.recv()
                if not isinstance(message, str):
                    self._answers.put(message)
                elif self._is_main:  # The others end when rank 0 does.
                    getattr(self.context, message).set()
        finally:
            os._exit(1)


def main(folder: Path, size: int, rank: int) -> None:
    subprocesses.die_with_parent()
    lower_priority(0)  # It has its launcher's niceness, but a session of its own.
    start_heartbeat()
    faulthandler.enable()
    # Late, so that the launcher never waits with its order while torch loads.
    load_torch_and_timm()
    import torch

    from tercel_core.engine.memory import is_out_of_memory
    from tercel_core.engine.process_group import DistributedGroup
    from tercel_core.pipeline.fit import fit

    launcher = Launcher(folder, rank)
    device = torch.device("cuda", rank) if launcher.device_type == "cuda" else torch.device("cpu")
    try:
        group = DistributedGroup(rank, size, device, folder / "meeting")
        if fitted := fit(launcher.plan, device, launcher.context, group):
            launcher.tell(replace(fitted, analyser=None))
    except (Interrupted, TercelError, OSError) as error:
        launcher.tell(error)
    except Exception as error:
        # This may be no more than the echo of another rank's death, so it is worth another try.
        traceback.print_exc()
        cause = f"Rank {rank} failed with {type(error).__name__}: {error!s:.300}"
        launcher.tell(Crashed(cause, is_out_of_memory(error)))
    threading.Event().wait()  # Leaving would look like a crash to those who still work.


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
