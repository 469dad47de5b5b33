"""Many clients at once, and many stored jobs, on each stack."""

import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from sqlalchemy import insert

from benchmarks.common import conclude, hardware, is_small
from tercel.client import FINISHED
from tercel_core.state.jobs import jobs
from tercel_core.state.tables import Job
from testkit.deployments import STACKS, Deployment, deployed
from testkit.environment import scratch
from testkit.tiny_jobs import tiny_specs

FEW_STORED = 100


def post_and_poll(
    at: Deployment, specs: list[dict], clients: int, each: int
) -> tuple[Counter, Counter]:
    """Each client posts its jobs at once and then polls them. Nothing is tried again."""

    def client(number: int) -> tuple[list[int], list[str]]:
        spec = {**specs[number % len(specs)], "name": f"client {number // 2} {number % len(specs)}"}
        answers = [at.http.post("/jobs", json=spec) for _ in range(each)]
        statuses, ends = [answer.status_code for answer in answers], []
        for path in (answer.headers["location"] for answer in answers if answer.is_success):
            while True:
                answer = at.http.get(path)
                statuses += [answer.status_code, at.http.get("/jobs?limit=5").status_code]
                if answer.is_success and answer.json()["status"] in FINISHED:
                    ends.append(answer.json()["status"])
                    break
                time.sleep(1)
        return statuses, ends

    with ThreadPoolExecutor(clients) as pool:
        results = list(pool.map(client, range(clients)))
    return tuple(Counter(item for result in results for item in result[side]) for side in (0, 1))


def store_copies(at: Deployment, job_id: str, count: int) -> None:
    with at.service.database.write() as session:
        job, own = jobs.get(session, job_id), ("number", "idempotency_key")
        row = {c.name: getattr(job, c.name) for c in Job.__table__.columns if c.name not in own}
        session.execute(insert(Job), [{**row, "id": uuid.uuid4().hex} for _ in range(count)])


def reading_seconds(at: Deployment, job_id: str, rounds: int) -> dict[str, float]:
    paths = {
        "list": "/jobs",
        "list by status": "/jobs?status=succeeded",
        "fetch": f"/jobs/{job_id}",
    }
    seconds = {name: [] for name in paths}
    for _ in range(rounds):
        for name, path in paths.items():
            began = time.perf_counter()
            at.http.get(path).raise_for_status()
            seconds[name].append(time.perf_counter() - began)
    return {name: median(values) for name, values in seconds.items()}


def run(stack: str, small: bool) -> dict[str, bool]:
    clients, each, many, rounds = (2, 2, 1000, 3) if small else (20, 10, 10_000, 200)
    with scratch() as folder, deployed(stack, folder) as at:
        specs = list(tiny_specs(folder, steps=10).values())[: 1 if small else None]
        first = at.wait(at.submit(specs[0]))["id"]
        store_copies(at, first, FEW_STORED - 1)
        with_few = reading_seconds(at, first, rounds)
        store_copies(at, first, many - FEW_STORED)
        with_many = reading_seconds(at, first, rounds)
        statuses, ends = post_and_poll(at, specs, clients, each)
    ratios = {name: with_many[name] / with_few[name] for name in with_few}
    print(f"{stack}: answers {dict(statuses)}; jobs {dict(ends)}")
    for name, ratio in ratios.items():
        print(f"  {name}: {1000 * with_few[name]:.1f} ms, and {ratio:.2f} times that with {many}")
    checks = {
        f"{stack}: all {clients * each} jobs succeed": ends == {"succeeded": clients * each},
        f"{stack}: every answer is 200 or 202": set(statuses) == {200, 202},
    }
    timed = {f"{stack}: reading takes at most twice as long": max(ratios.values()) <= 2}
    return checks if small else checks | timed


def main() -> None:
    small, checks = is_small(__doc__), {}
    for stack in STACKS[:1] if small else STACKS:
        checks |= run(stack, small)
    print(f"On {hardware()}.")
    conclude(checks)


if __name__ == "__main__":
    main()
