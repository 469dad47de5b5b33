import random
from datetime import timedelta

import pytest

from tercel_core.state.jobs import jobs, workers
from tercel_core.state.jobs.claims import ClaimLost
from tercel_core.state.jobs.nodes import OFFER_LIFE
from tercel_core.state.jobs.scheduling import LEFT_TO_A_GPU
from tercel_core.state.tables import now
from testkit.simulated_cluster import Needs, SimulatedWorker, add_jobs, check_in, simulate


def cluster(database, *gpus, pools=""):
    made = [SimulatedWorker(database, f"w{n}", g, pools[n : n + 1]) for n, g in enumerate(gpus)]
    check_in(database, made, now())
    return made


def ids(taken):
    return [each.job.id for each in taken]


def test_a_cpu_leaves_a_new_job_to_an_idle_gpu_but_not_for_ever(database):
    (cpu, gpu), at = cluster(database, 0, 1), now()
    first, second = add_jobs(database, [Needs(), Needs()], at)
    assert cpu.take(at) == []
    assert ids(gpu.take(at)) == [first]
    gpu.free = 1  # It says that it is idle, and takes nothing.
    check_in(database, [cpu, gpu], at + LEFT_TO_A_GPU)
    assert ids(cpu.take(at + LEFT_TO_A_GPU)) == [second]


def test_a_cpu_takes_at_once_what_no_idle_gpu_could(database):
    cpu, other, gpu = cluster(database, 0, 0, 1)
    small, wide = add_jobs(database, [Needs(), Needs(devices=2)], now())
    assert ids(cpu.take(now())) == [wide]
    gpu.free = 0
    check_in(database, [cpu, other, gpu], now())
    assert ids(other.take(now())) == [small]


@pytest.mark.parametrize(
    ("needs", "words"),
    [(Needs(needs_gpu=True), "a GPU"), (Needs(devices=3), "3 devices"), (Needs(nodes=2), "2 wor")],
)
def test_a_job_that_none_can_run_says_so_and_holds_up_no_other(database, needs, words):
    worker, _ = cluster(database, 0, 0, pools="ab")
    stuck, later = add_jobs(database, [needs, Needs()], now())
    assert ids(worker.take(now())) == [later]
    with database.read() as session:
        notice = workers.why_it_waits(jobs.get(session, stuck), workers.alive(session, 0))
    assert notice.code == "no_capable_worker"
    assert words in notice.detail


def test_nodes_are_claimed_together_and_two_such_jobs_take_turns(database):
    a, b, c = cluster(database, 0, 0, 0)
    first, second, _ = add_jobs(database, [Needs(nodes=2), Needs(nodes=3), Needs()], now())
    assert a.take(now()) == []
    (main,), (helper,) = b.take(now()), a.take(now())
    assert [(t.job.id, t.held.node) for t in (main, helper)] == [(first, 0), (first, 1)]
    assert c.take(now()) == [], "the small job must not pass the one of three nodes"
    main.held.finish("succeeded")
    with pytest.raises(ClaimLost):
        helper.held.renew(10)
    for taken in (main, helper):
        taken.devices.release()
    found = [taken for worker in (a, b, a, c) for taken in worker.take(now())]
    assert (ids(found), {taken.held.node for taken in found}) == ([second] * 3, {0, 1, 2})


def test_a_dead_workers_offer_lapses_and_a_cancel_frees_those_that_wait(database):
    a, b = cluster(database, 0, 0)
    both, small = add_jobs(database, [Needs(nodes=2), Needs()], now() - LEFT_TO_A_GPU)
    assert a.take(now()) == []
    check_in(database, [a, b], later := now() + 2 * OFFER_LIFE)
    assert b.take(later) == []
    with database.write() as session:
        jobs.cancel(session, both)
    assert ids(b.take(later)) == [small]


def test_a_jobs_lease_ends_with_that_of_its_first_silent_node(database):
    a, b = cluster(database, 0, 0)
    add_jobs(database, [Needs(nodes=2)], now())
    main, helper = (taken.held for worker in (a, b, a) for taken in worker.take(now()))
    helper.renew(1)
    assert main.renew(60).lease_until < now() + timedelta(seconds=2)


def test_jobs_of_mixed_needs_each_run_once_where_they_fit(database):
    kinds = [Needs(), Needs(), Needs(2), Needs(1, 1, True), Needs(1, 2), Needs(1, 2, True)]
    needs = random.Random(0).choices(kinds, k=50)
    outcome = simulate(database, cluster(database, 0, 0, 0, 1, 1, 4), needs, per_second=4)
    assert (len(outcome.needs), outcome.misplaced()) == (50, [])
