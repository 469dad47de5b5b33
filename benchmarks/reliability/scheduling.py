"""100 simulated workers take 10,000 jobs of mixed needs through the real scheduler."""

import random
import time
from collections import defaultdict
from statistics import median

from benchmarks.common import conclude, hardware
from tercel_core.state.database import Database
from tercel_core.state.jobs.scheduling import LEFT_TO_A_GPU
from tercel_core.state.migrate import migrate
from tercel_core.state.tables import now
from testkit.postgres import running_postgres
from testkit.simulated_cluster import (
    LONGEST_JOB_SECONDS,
    Needs,
    SimulatedWorker,
    add_jobs,
    simulate,
)

# More arrive than can run, so a stream of small jobs always presses on the large ones.
JOBS, PER_SECOND = 10_000, 40
GPUS_OF_WORKERS = [0] * 60 + [1] * 30 + [4] * 10
SHARES = {
    Needs(): 70,
    Needs(devices=2): 10,
    Needs(needs_gpu=True): 12,
    Needs(devices=4, needs_gpu=True): 2,
    Needs(nodes=2): 3,
    Needs(nodes=8): 1,
    Needs(nodes=4, needs_gpu=True): 1.5,
    Needs(devices=4, nodes=3, needs_gpu=True): 0.5,
}
IMPOSSIBLE = [Needs(devices=8), Needs(nodes=64), Needs(devices=4, nodes=11)]


def main() -> None:
    needs = random.Random(0).choices(list(SHARES), list(SHARES.values()), k=JOBS)
    with running_postgres() as new_database:
        migrate(database := Database(new_database()))
        workers = [SimulatedWorker(database, f"w{n}", g) for n, g in enumerate(GPUS_OF_WORKERS)]
        impossible, began = add_jobs(database, IMPOSSIBLE, now()), time.monotonic()
        outcome = simulate(database, workers, needs, PER_SECOND)
        took = time.monotonic() - began
    print(f"On {hardware()}: {outcome.seconds} simulated seconds in {took:.0f} real ones,")
    print(f"{len(outcome.waited) / took:.0f} jobs claimed and ended a second.")
    by_needs = defaultdict(list)
    for job, own in outcome.needs.items():
        by_needs[own].append((outcome.waited.get(job, outcome.seconds), outcome.was_first[job]))
    for own in SHARES:
        waited, first = zip(*by_needs[own], strict=True)
        print(
            f"{own}: {len(waited)} jobs waited {median(waited):.0f} s in the median and at most "
            f"{max(waited)} s, and at most {max(first)} s as the oldest"
        )
    # The jobs that hold its workers must end, and a CPU may first leave it to a GPU.
    bound = LONGEST_JOB_SECONDS + LEFT_TO_A_GPU.seconds + 2
    conclude(
        {
            "each ran once, on workers that fit": len(outcome.needs) == JOBS
            and not outcome.misplaced(),
            f"the oldest never waited over {bound} s": max(outcome.was_first.values()) <= bound,
            "jobs that no worker fits were not taken": not any(
                outcome.taken_by[job] for job in impossible
            ),
        }
    )


if __name__ == "__main__":
    main()
