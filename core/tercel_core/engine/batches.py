"""Which items each step sees. That depends on the seed and the step, and on nothing else."""

import math
from collections.abc import Generator, Iterable
from functools import lru_cache

import numpy as np
import torch

from tercel_core.engine.process_group import ProcessGroup
from tercel_core.engine.workload import Batch, Workload
from tercel_core.parallel import map_ahead

ORDER, FETCH, AUGMENT, DROPOUT = range(4)


def rng_for(seed: int, purpose: int, position: int, rank: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, position, rank])


def epoch_steps(items: float, batch_size: int, most_steps: int | None) -> int:
    whole_epoch = max(1, math.ceil(items / batch_size))
    return min(whole_epoch, most_steps or whole_epoch)


class BatchPlan:
    def __init__(self, draws: np.ndarray, size: int, most_steps: int | None, seed: int) -> None:
        self._ends = np.cumsum(draws, dtype=np.float64)
        self._size = size
        self.seed = seed
        self.steps_per_epoch = epoch_steps(round(self._ends[-1]), size, most_steps)
        self._order = lru_cache(maxsize=2)(self._shuffle)

    def items(self, step: int) -> np.ndarray:
        """A full batch: an epoch's last one is filled from its start, so none has one sample."""
        epoch, position = divmod(step, self.steps_per_epoch)
        wanted = np.arange(position * self._size, (position + 1) * self._size)
        return self._order(epoch).take(wanted, mode="wrap")

    def _shuffle(self, epoch: int) -> np.ndarray:
        # Evenly spaced picks draw each item as nearly its due number of times as can be.
        rng = rng_for(self.seed, ORDER, epoch)
        count = max(1, round(self._ends[-1]))
        picks = (np.arange(count) + rng.random()) * (self._ends[-1] / count)
        items = np.searchsorted(self._ends, picks, side="right").clip(max=len(self._ends) - 1)
        return rng.permutation(items)


def load_batches(
    workload: Workload,
    plan: BatchPlan,
    steps: Iterable[tuple[int, float]],
    threads: int,
    device: torch.device,
    group: ProcessGroup,
) -> Generator[Batch, None, None]:
    """`steps` pairs each step with the fraction of the run that will be done by then."""

    def fetch(position: tuple[int, float]) -> Batch:
        step, fraction = position
        items, rng = plan.items(step), rng_for(plan.seed, FETCH, step, group.rank)
        batch = workload.fetch(items[group.share(len(items))], rng, fraction)
        return {k: v.pin_memory() for k, v in batch.items()} if device.type == "cuda" else batch

    for batch in map_ahead(fetch, steps, threads):
        yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
