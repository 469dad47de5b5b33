"""Runs contenders at the same time, each on cores of its own, so that all meet the same noise."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor


def run_all(calls: list[Callable[[], dict]], cores_each: int) -> Iterator[dict]:
    """Those that find no free cores wait for some."""
    cores, context = sorted(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
    places = max(1, min(len(calls), len(cores) // cores_each))
    free = context.Queue()
    for place in range(places):
        free.put(cores[place * cores_each : (place + 1) * cores_each])
    with ProcessPoolExecutor(places, context, _pin_to_cores, (free,)) as pool:
        yield from (future.result() for future in [pool.submit(call) for call in calls])


def _pin_to_cores(free) -> None:
    import torch

    cores = free.get()
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(len(cores))
