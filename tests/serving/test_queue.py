"""The queue's rules, with a process that answers when it is told to."""

import asyncio
from pathlib import Path

import pytest

from tercel_api.serving import pool as pooling
from tercel_api.serving.admission import ALWAYS_ADMITTED, Admission
from tercel_api.serving.handle import ProcessLost
from tercel_api.serving.messages import Answers, Wanted
from tercel_core.errors import Unavailable
from tercel_core.state.settings import Settings


class Gated:
    is_alive = True

    def __init__(self, settings, lines):
        self.batches, self.gate = [], asyncio.Event()
        Gated.latest = self

    async def ask(self, line, wanted, files):
        names = "".join(name for name, _ in files)
        if files:
            self.batches.append(names)
            await self.gate.wait()
        if "!" in names:
            raise ProcessLost
        return Answers("some", [(name, None) for name in names])


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(pooling, "Handle", Gated)
    monkeypatch.setattr(pooling, "cpu_count", lambda: 1)
    monkeypatch.setattr(pooling, "QUICK_SECONDS", 0.9)

    async def run(names, leaving):
        pool, calls = pooling.InferencePool(Settings()), {}
        for name in names:
            wanted = Wanted(Path("other" if name.isupper() else "model"))
            calls[name] = asyncio.create_task(pool.predict(wanted, [(name, b"")]))
            await asyncio.sleep(0.002)
        assert Gated.latest.batches == [names[0]]  # The first did not wait for company.
        for name in leaving:
            calls.pop(name).cancel()
        await asyncio.sleep(0.002)
        Gated.latest.gate.set()
        results = await asyncio.gather(*calls.values(), return_exceptions=True)
        return Gated.latest.batches, [getattr(r, "code", None) or r.items[0][0] for r in results]

    return lambda names, leaving="": asyncio.run(run(names, leaving))


def test_waiting_requests_for_one_model_share_a_batch_and_those_who_left_are_dropped(serve):
    assert serve("abXcdefg", leaving="c") == (["a", "bdef", "X", "g"], list("abXdefg"))


def test_a_crash_costs_only_the_request_that_caused_it(serve):
    assert serve("ab!c")[1] == ["a", "b", "predictor_restarted", "c"]


def test_a_body_holds_what_has_arrived_and_large_ones_leave_room_for_small_ones():
    admission = Admission(lanes=1, most_bytes=1000)
    with admission.memory(500) as one, admission.memory(500) as two, admission.memory(0) as third:
        one(500)
        two(500)
        third(10)
        with pytest.raises(Unavailable):
            third(10)
        with pytest.raises(Unavailable), admission.memory(20):
            pass
    with admission.memory(1000) as hold:
        hold(1000)


def test_admission_is_bounded_by_time():
    admission = Admission(lanes=1, most_bytes=100)
    places = [admission.place() for _ in range(ALWAYS_ADMITTED)]
    for place in places:
        place.__enter__()
    with pytest.raises(Unavailable):
        admission.require_place()
    for _ in range(50):
        admission.note(0.001)
    admission.require_place()
