"""One of the processes that `launch` starts. Its arguments are FOLDER RANK."""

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
    """The connection to the process that started the ranks. When it closes, this rank ends."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._is_main = rank == 0
        self._connection = Client(str(folder / "socket"))
        self._answers: queue.Queue[Any] = queue.Queue()
        self.plan, self.device_type, fields, self.rendezvous = self._connection.recv()
        callbacks: dict[str, Any] = {"listener": self.send, "unrecorded": self._ask}
        self.context = RunContext(**fields, **(callbacks if self._is_main else {}))
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        self._connection.send(message)

    def _ask(self) -> Any:
        self.send(None)
        return self._answers.get()

    def _listen(self) -> None:
        try:
            while True:
                message = self._connection.recv()
                if not isinstance(message, str):
                    self._answers.put(message)
                elif self._is_main:  # The others end when rank 0 does.
                    getattr(self.context, message).set()
        finally:
            os._exit(1)


def main(folder: Path, rank: int) -> None:
    subprocesses.die_with_parent()
    lower_priority(0)  # Apply the inherited niceness to this rank's own session.
    start_heartbeat()
    faulthandler.enable()
    # Import before connecting, so that the launcher's send does not block while torch loads.
    load_torch_and_timm()
    import torch

    from tercel_core.engine.memory import is_out_of_memory
    from tercel_core.engine.process_group import DistributedGroup
    from tercel_core.pipeline.fit import fit

    launcher = Launcher(folder, rank)
    train, is_gpu = launcher.plan.spec.train, launcher.device_type == "cuda"
    device = torch.device("cuda", rank % train.devices) if is_gpu else torch.device("cpu")
    try:
        group = DistributedGroup(
            rank, train.ranks, device, launcher.rendezvous or folder / "meeting"
        )
        if fitted := fit(launcher.plan, device, launcher.context, group):
            launcher.send(replace(fitted, analyser=None))
    except (Interrupted, TercelError, OSError) as error:
        launcher.send(error)
    except Exception as error:
        # Another rank's death can cause this error, so the job is retried.
        traceback.print_exc()
        cause = f"Rank {rank} failed with {type(error).__name__}: {error!s:.300}"
        launcher.send(Crashed(cause, is_out_of_memory(error)))
    threading.Event().wait()  # The other ranks would take an exit for a crash.


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
