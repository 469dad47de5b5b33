"""What each of a worker's transactions costs a database, and so how many workers one carries."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from sqlalchemy import text

from benchmarks.common import conclude, hardware, is_small
from tercel.commands.service import migrated
from tercel_core.spec.events import Measured, Progressed
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Progress
from tercel_core.state.database import Database
from tercel_core.state.jobs import jobs, workers
from tercel_core.state.jobs.claims import claim, first_waiting
from tercel_core.state.jobs.recording import record
from tercel_core.state.tables import Worker
from testkit.environment import OWN_STATE, scratch
from testkit.postgres import running_postgres

SPEC = parse_spec({"dataset": {"path": "/data/leaves"}})
# How often a worker that trains does each in a second. Ten steps a second give one metric row.
RATES = {"Renewing a lease": 2, "Progress": 2, "A metric row": 1, "Checking in": 1, "A look": 3}
READS, HEADROOM = ("A look",), 0.5


def transactions(database: Database) -> dict[str, Callable[[], object]]:
    def started():
        return claim(database, jobs.submit(database, SPEC).id, "worker", 60)

    def store(event) -> None:
        with held.locked() as (session, job):
            record(session, job, event)

    def check_in() -> None:
        with database.write() as session:
            workers.check_in(session, Worker(id="worker", host="host", gpus=[], devices=1, jobs=[]))

    held, steps = started(), count(1)
    values = {"loss": 0.5, "accuracy": 0.9, "lr": 1e-3}
    return {
        "Renewing a lease": partial(held.renew, 60),
        "Progress": lambda: store(Progressed(progress=Progress(step=next(steps)))),
        "A metric row": lambda: store(
            Measured(split="train", epoch=1, step=next(steps), values=values)
        ),
        "Checking in": check_in,
        "A look": partial(first_waiting, database, 1),
        "Posting, claiming and ending a job": lambda: started().finish("succeeded"),
    }


def costs(url: str, home: Path, repeats: int) -> dict[str, float]:
    """Milliseconds of what runs out first: SQLite's one write lock, or PostgreSQL's processor."""
    with patch.dict("os.environ", OWN_STATE | {"TERCEL_DATABASE_URL": url}):
        database = migrated(home).database
    clock, found = time.perf_counter, {}
    if url:
        with database.read() as session:
            server = psutil.Process(session.scalar(text("SELECT pg_backend_pid()"))).parent()
        clock = partial(_processor_seconds, server)
    for name, work in transactions(database).items():
        began = clock()
        for _ in range(repeats):
            work()
        found[name] = 1000 * (clock() - began) / repeats * (bool(url) or name not in READS)
    database.engine.dispose()
    return found


def _processor_seconds(server: psutil.Process) -> float:
    clocks = (Path(f"/proc/{p.pid}/schedstat").read_text() for p in server.children())
    return sum(int(clock.split()[0]) for clock in clocks) / 1e9


def main() -> None:
    repeats = 10 if is_small(__doc__) else 1000
    with scratch() as folder, running_postgres() as new_database:
        both = [costs(url, folder / str(n), repeats) for n, url in enumerate(("", new_database()))]
    print(f"On {hardware()}, in ms of SQLite's write lock and of PostgreSQL's processor:")
    for name in both[0]:
        print(f"| {name} | {RATES.get(name, '')} | {both[0][name]:.2f} | {both[1][name]:.2f} |")
    loads = [sum(rate * each[name] for name, rate in RATES.items()) for each in both]
    carried = [int(1000 * HEADROOM / load) for load in loads]
    conclude(
        {
            f"half of each carries {carried} workers, at {np.round(loads, 1)} ms each": min(carried)
            >= 2
        }
    )


if __name__ == "__main__":
    main()
