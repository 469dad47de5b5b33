"""What a worker and the processes of its jobs tell each other."""

import signal

from pydantic import BaseModel

STOP_SIGNAL = signal.SIGUSR1
HAND_BACK_SIGNAL = signal.SIGTERM
# Exit codes of a job's process, beside 0 for one that has recorded its own end.
RANK_OUT_OF_MEMORY = 3
RANK_LOST = 4


class Order(BaseModel):
    job_id: str
    attempt: int
    gpus: list[str]
    kind: str = "train"
    node: int = 0
    threads: int | None = None
    # A check gets no GPU, but must resolve a spec as a job on this worker would.
    is_light: bool = False
    has_gpus: bool = False
