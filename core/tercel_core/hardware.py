"""What this host offers, found without importing torch."""

import ctypes
import math
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

CGROUP_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")
CPU_INFO = Path("/proc/cpuinfo")
MEMORY_COUNTERS = Path("/proc/vmstat")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def cpu_count() -> int:
    """Usable cores. Library defaults ignore a container's quota and then oversubscribe it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = CGROUP_CPU_LIMIT.read_text().split()
        return max(1, min(cores or 1, math.ceil(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores or 1


def cpu_flags() -> set[str]:
    """The instruction sets that Linux lists for an x86 processor."""
    with suppress(OSError), CPU_INFO.open() as lines:
        return set(next((line for line in lines if line.startswith("flags")), "").split()[2:])
    return set()


def gpu_ids() -> list[str]:
    """The visible NVIDIA GPUs, as values for CUDA_VISIBLE_DEVICES."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return [gpu.strip() for gpu in visible.split(",") if gpu.strip() not in ("", "-1")]
    return list(gpu_uuids().values())


def gpu_uuids() -> dict[str, str]:
    """Every GPU of the machine, by its index."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return {}
    return {str(index): uuid for index, uuid in enumerate(answer.stdout.split())}


def memory_kills() -> int:
    """How many processes the kernel has killed for want of memory, in any container."""
    try:
        counters = dict(line.split() for line in MEMORY_COUNTERS.read_text().splitlines())
        return int(counters["oom_kill"])
    except (OSError, KeyError, ValueError):
        return 0


def lower_priority(niceness: int) -> None:
    """Let other processes go first. Linux shares time out by session before it looks at nice."""
    niceness = os.nice(niceness)
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(niceness))


def reuse_freed_memory() -> None:
    """By default glibc hands each step's tensors back to the kernel, and faults them in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**30)


def return_freed_memory() -> None:
    """Give glibc's free memory back to the kernel, as tensors of new sizes cannot reuse it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
