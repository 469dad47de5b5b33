"""Two workers with homes of their own, which share only PostgreSQL, Redis and S3."""

import socket
from functools import partial

import psutil
import pytest

from tercel_core.spec.training import AugmentSpec
from testkit.deployments import deployed
from testkit.tiny_jobs import tiny_spec
from tests.support.data import paint_classes, quick_spec
from tests.support.servers import eventually

pytestmark = pytest.mark.long
RANK = "tercel_core.pipeline.distributed.rank"


@pytest.fixture(scope="module")
def stack(root, weights_folder):
    settings = {"TERCEL_LEASE_SECONDS": "6", "TERCEL_CHECKPOINT_SECONDS": "0.5"}
    settings |= {"TERCEL_SHARD_IMAGES": "10", "TERCEL_WEIGHTS_DIR": str(weights_folder)}
    with deployed("production", root, **settings) as running:
        eventually(lambda: len(running.items("/workers")) == 2)
        yield running


def succeeded(stack, job_id):
    job = stack.wait(job_id)
    assert job["status"] == "succeeded", stack.call("GET", f"/jobs/{job_id}/logs").text
    return job


def losses(stack, job_id):
    rows = stack.items(f"/jobs/{job_id}/metrics")
    return {(row["split"], row["step"]): row["values"]["loss"] for row in rows}


def spec_of(colours, **train):
    """Without batch norms and augmentation, which each rank does for its own share."""
    unchanged = dict.fromkeys([*AugmentSpec.model_fields, "warp", "quarter_turn"], 0)
    train = {"precision": "fp32", "optimizer": "sgd", "augment": unchanged, "epochs": 25, **train}
    return quick_spec(colours, network={"backbone": "test_convnext", "head": "plain"}, train=train)


@pytest.fixture(scope="module")
def alone(stack, colours):
    return losses(stack, succeeded(stack, stack.submit(spec_of(colours)))["id"])


def test_two_jobs_of_two_nodes_take_turns_and_match_one_process(stack, colours, alone):
    for job_id in [stack.submit(spec_of(colours, nodes=2)) for _ in range(2)]:
        job = succeeded(stack, job_id)
        assert (job["attempt"], job["warnings"]) == (1, [])
        assert losses(stack, job_id) == pytest.approx(alone, abs=1e-4)
    eventually(lambda: not stack.processes(RANK))


@pytest.mark.parametrize("rank", ["0", "1"])
def test_the_job_survives_the_kill_of_either_worker(stack, colours, alone, rank):
    job_id = stack.submit(spec_of(colours, nodes=2))
    eventually(lambda: stack.job(job_id)["progress"]["step"] > 20)
    (process,) = [p for p in stack.processes(RANK) if p.cmdline()[-1] == rank]
    sockets = [c for p in (process, process.parent()) for c in p.net_connections()]
    listening = [c for c in sockets if c.status == psutil.CONN_LISTEN]
    assert {(c.family, c.laddr.ip) for c in listening} == {(socket.AF_INET, "127.0.0.1")}
    process.parents()[2].kill()
    assert succeeded(stack, job_id)["attempt"] > 1
    assert "resumed at step" in stack.call("GET", f"/jobs/{job_id}/logs").text
    assert losses(stack, job_id) == pytest.approx(alone, abs=1e-4)


def test_nodes_share_a_frozen_backbones_passes(stack, root):
    paint_classes(folder := root / "shared passes", 40, seed=7)
    network = {"architecture": "probe", "backbone": "test_resnet"}
    spec = {"dataset": {"path": str(folder)}, "network": network, "train": {"image_size": 32}}
    by_two = succeeded(stack, stack.submit(spec | {"train": spec["train"] | {"nodes": 2}}))
    by_one = succeeded(stack, stack.submit(spec))
    assert by_two["metrics"]["val"]["loss"] == pytest.approx(
        by_one["metrics"]["val"]["loss"], abs=1e-4
    )


@pytest.mark.parametrize("task", ["classification", "detection", "segmentation"])
def test_a_sharded_prediction_writes_what_one_worker_does(stack, root, task):
    spec = tiny_spec(task, root / "sharded", 10) | {"name": f"sharded-{task}"}
    trained, get = succeeded(stack, stack.submit(spec)), partial(stack.call, "GET")
    paint_classes(folder := root / f"many for {task}", 12)
    (folder / "red/broken.png").write_bytes(b"no image")
    wanted = {"kind": "predict", "dataset": {"path": str(folder)}}
    shared = succeeded(stack, stack.submit(wanted | {"model": trained["name"]}))
    shards = stack.items("/jobs", parent=shared["id"])
    with stack.composition.restarts:
        stack.composition.containers["worker-2"].stop()
        eventually(lambda: len(stack.items("/workers")) == 1)
        whole = succeeded(stack, stack.submit(wanted | {"model": trained["name"]}))
    eventually(lambda: len(stack.items("/workers")) == 2)
    assert (len(shards), stack.items("/jobs", parent=whole["id"])) == (4, [])
    assert shared["output"] | {"files": 0} == whole["output"] | {"files": 0}
    assert shared["warnings"] == whole["warnings"]
    for ours, theirs in zip(shared["output"]["files"], whole["output"]["files"], strict=True):
        if not ours.endswith(".zip"):  # It holds the time.
            assert get(ours).text == get(theirs).text
