import uuid

import pytest

from tercel import doctor
from tests.support.data import quick_spec
from tests.support.servers import eventually
from tests.support.service import past, running_tercel


@pytest.mark.long
def test_gpus_are_leased_across_workers_and_a_job_that_none_can_take_says_so(
    tmp_path, root, colours, endless
):
    """The GPUs are names only, so the jobs fall back on the CPU."""
    gpus = [f"GPU-{uuid.uuid4()}" for _ in range(2)]
    settings = {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
    with running_tercel(tmp_path, root, "--workers=3", **settings) as tercel:

        def leases():
            return {j["id"]: j["gpus"] for w in tercel.items("/workers") for j in w["jobs"]}

        eventually(lambda: len(tercel.items("/workers")) == 3)
        too_large = tercel.submit(quick_spec(colours, train={"devices": 3}))
        first, second, third = (tercel.submit(endless) for _ in range(3))
        for job_id in (first, second):
            tercel.until(job_id, past(0))
        held = eventually(lambda: len(found := leases()) >= 2 and found)
        assert sorted(held[first] + held[second]) == sorted(gpus)
        assert (tercel.job(third)["status"], tercel.job(third)["warnings"]) == ("queued", [])
        (warning,) = tercel.job(too_large)["warnings"]
        assert warning["code"] == "no_capable_worker"
        assert "more than 2" in warning["detail"]

        tercel.post(f"/jobs/{first}/cancel")
        assert eventually(lambda: leases().get(third)) == held[first]
        assert "gpu_unusable" in [warning["code"] for warning in tercel.job(second)["warnings"]]

        tercel.post(f"/jobs/{second}/cancel")
        error = tercel.run(quick_spec(colours, require_gpu=True))["error"]
        assert error["code"] == "gpu_unusable"
        assert "Update the NVIDIA driver" in error["detail"]


@pytest.mark.long
def test_the_doctor_gives_a_remedy_for_a_card_that_torch_cannot_use(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{uuid.uuid4()}")
    state, detail = doctor._torch(None)
    assert state == "warning"
    assert "Update the NVIDIA driver" in detail
