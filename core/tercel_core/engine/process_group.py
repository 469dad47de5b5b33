"""The processes that train one network together. Every rank makes the same calls in one order."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.distributed import FileStore, TCPStore  # type: ignore[attr-defined]
from torch.nn.parallel import DistributedDataParallel

from tercel_core.context import Rendezvous

Value = TypeVar("Value")
# Ranks wait while rank 0 caches or fits. Whoever launched them notices one that is dead.
TIMEOUT = timedelta(days=7)


class ProcessGroup:
    """A single process. In any group, only rank 0, the main one, writes files and reports."""

    rank, size = 0, 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's part of so many items. The parts are in order, and none is padded."""
        return slice(self.rank * count // self.size, (self.rank + 1) * count // self.size)

    def gather(self, own: Value) -> list[Value]:
        return [own]

    def broadcast(self, own: Value) -> Value:
        return own

    def mean(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        return values

    def broadcast_weights(self, network: nn.Module) -> None:
        """Give this rank's network rank 0's weights and buffers."""

    def joined(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the ranks."""
        return module

    @contextmanager
    def main_first(self) -> Iterator[None]:
        if not self.is_main:
            self.broadcast(None)
        yield
        if self.is_main:
            self.broadcast(None)


SINGLE_PROCESS = ProcessGroup()


class DistributedGroup(ProcessGroup):
    """Tensors go by NCCL on GPUs. Decisions go by gloo, so that they never wait for a GPU."""

    def __init__(
        self, rank: int, size: int, device: torch.device, rendezvous: Path | Rendezvous
    ) -> None:
        """The ranks of one host meet through a file."""
        self.rank, self.size = rank, size
        if device.type == "cuda":
            torch.cuda.set_device(device)
        store = (
            FileStore(str(rendezvous), size)
            if isinstance(rendezvous, Path)
            else TCPStore(rendezvous.address, rendezvous.port, timeout=TIMEOUT)
        )
        store.set_timeout(TIMEOUT)
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            store=store,
            rank=rank,
            world_size=size,
            timeout=TIMEOUT,
        )
        self._hosts: Any = distributed.new_group(backend="gloo", timeout=TIMEOUT)

    def gather(self, own: Value) -> list[Value]:
        everyones: list[Any] = [None] * self.size
        distributed.all_gather_object(everyones, own, self._hosts)
        return everyones

    def broadcast(self, own: Value) -> Value:
        box = [own]
        distributed.broadcast_object_list(box, 0, self._hosts)
        return box[0]

    def mean(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        stacked = torch.stack(list(values.values())) / self.size
        distributed.all_reduce(stacked)
        return dict(zip(values, stacked, strict=True))

    def broadcast_weights(self, network: nn.Module) -> None:
        for value in network.state_dict().values():
            dense = value.contiguous()
            distributed.broadcast(dense, 0)
            value.copy_(dense)

    def joined(self, module: nn.Module) -> nn.Module:
        # A task may leave part of its network out of a step, as a frozen phase does.
        return DistributedDataParallel(module, find_unused_parameters=True)
