"""Pruning and deleting on the release's home, with split versions added, and under kills."""

import multiprocessing
import os
import signal
import sys

import pytest
from sqlalchemy import select, update

from tercel_core.inference import bundle_splitting
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.predictor import Predictor
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Promotion
from tercel_core.spec.serving import Release
from tercel_core.state import disk
from tercel_core.state.migrate import migrate
from tercel_core.state.model_removal import delete_model, delete_version
from tercel_core.state.models import parts, registry
from tercel_core.state.models.model_files import fetch_bundle, fetch_model
from tercel_core.state.models.storing import store_split
from tercel_core.state.retention import drop_old_checkpoints
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings
from tercel_core.state.tables import Job, ModelVersion
from tests.release.predictions import prediction_breaks
from tests.release.stored import unpack


@pytest.fixture
def service(tmp_path):
    migrate((service := Service.connect(Settings(home=unpack(tmp_path) / "home"))).database)
    yield service
    service.database.engine.dispose()


def files(service):
    return set(service.store.sizes(""))


def add_split(service, name, bundle):
    assign = store_split(service.store, bundle, key := f"models/{name}/model.safetensors")
    record = BundleFile(bundle).record
    spec = parse_spec(record["spec"])
    new = registry.NewVersion(name, name, record["task"], [], spec, Release(), key)
    with service.database.write() as session:
        assign(session, registry.add_version(session, new, Promotion(promoted=True, detail="")))


def was_killed(service, action, removals):
    """Runs it in a process that is killed once it has removed so many files."""

    def run():
        left = iter(range(removals))

        def watch(event, arguments):
            if event == "os.remove" and next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        action()

    service.database.engine.dispose()  # A connection must not cross a fork.
    (process := multiprocessing.get_context("fork").Process(target=run)).start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def whole_models(service):
    """Of every listed version, and every job that has a model. Reading checks their checksums."""
    with service.database.read() as session:
        names = [f"{v.name}@{v.version}" for v in session.scalars(select(ModelVersion))]
        jobs = select(Job.id).where(
            Job.bundle.is_not(None) | Job.id.in_(select(ModelVersion.job_id))
        )
        names += session.scalars(jobs)
    paths = {name: fetch_model(service, name, fetch_bundle)[1] for name in names}
    return {name: BundleFile(path).whole() for name, path in paths.items()}


@pytest.mark.parametrize(("days", "is_pruned"), [(None, False), (36500, False), (0, True)])
def test_old_jobs_keep_their_files_unless_their_days_are_up(service, days, is_pruned):
    before = files(service)
    with service.database.write() as session:  # The fixture's maker dropped their checkpoints.
        session.execute(update(Job).values(is_pruned=False))
    drop_old_checkpoints(
        Service.connect(Settings(home=service.settings.home, keep_checkpoints_days=days))
    )
    gone = {name.split("/", 3)[-1].partition("-")[0] for name in before - files(service)}
    assert gone == ({"bundles/step", "model.safetensors"} if is_pruned else set())


def test_a_prune_that_is_killed_at_every_file_leaves_each_model_whole(service, home, tmp_path):
    before, stored, promised = whole_models(service), files(service), disk.usage(service)
    kills = 0
    while was_killed(service, lambda: disk.prune(service), removals=1):
        kills += 1
        assert whole_models(service) == before
    gone = stored - files(service)
    assert kills >= len(gone) - 1 > 0
    assert not any(home["jobs"]["cancelled"] in name for name in gone)
    assert promised.bytes - disk.usage(service).bytes == promised.prunable_bytes
    for name, model in home["models"].items():
        images = [tmp_path / "data" / image for image in model["images"]]
        answers = Predictor(fetch_model(service, name, fetch_bundle)[1]).predict(
            [(path.name, path) for path in images]
        )
        new = [answer.model_dump(mode="json") for answer in answers]
        assert list(prediction_breaks(model["predictions"], new)) == []


@pytest.mark.parametrize("removals", [0, 1, 3])
def test_a_killed_deletion_spares_the_rest_and_a_prune_ends_it(
    service, tmp_path, monkeypatch, removals
):
    def versions():
        return {name: file for name, file in whole_models(service).items() if "@" in name}

    monkeypatch.setattr(bundle_splitting, "SMALLEST_PART_BYTES", 0)
    disk.prune(service)
    for name in ("first", "second"):
        add_split(service, name, tmp_path / "bundles/leaves@1.safetensors")
    with service.database.read() as session:
        spare = 3 - registry.champion(session, "leaves").version
    deletions = {
        f"leaves@{spare}": lambda: delete_version(service, "leaves", spare),
        "first@1": lambda: delete_model(service, "first", 1),
        "second@1": lambda: delete_model(service, "second", 1),
    }
    left, kills = versions(), 0
    for name, deletion in deletions.items():
        kills += was_killed(service, deletion, removals)
        del left[name]
        assert versions() == left
    assert kills
    assert service.store.sizes(parts.FOLDER)
    before = disk.usage(service)
    disk.prune(service)
    assert (after := disk.usage(service)).bytes == before.bytes - before.prunable_bytes
    assert "other" not in after.by_kind
    assert versions() == left
