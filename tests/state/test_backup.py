import json
from zipfile import ZipFile

import pytest

from tercel_core.errors import TercelError
from tercel_core.spec.job import parse_spec
from tercel_core.state.backup import HEADER, back_up, restore
from tercel_core.state.jobs import jobs
from tercel_core.state.migrate import migrate
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings

CONTENT = b"the model's weights" * 100


def service_at(home, **settings):
    return Service.connect(Settings(home=home, **settings))


def refusal(action, *arguments):
    with pytest.raises(TercelError) as caught:
        action(*arguments)
    return caught.value.code


@pytest.fixture
def saved(tmp_path):
    """A backup of a service whose one job is still only in the write-ahead log."""
    service = service_at(tmp_path / "old")
    migrate(service.database)
    jobs.submit(service.database, parse_spec({"dataset": {"path": "/leaves"}}))
    service.store.path("models/é").mkdir(parents=True)
    for name in ("weights", ".weights.tmp"):
        service.store.path(f"models/é/{name}").write_bytes(CONTENT)
    back_up(service, tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def test_rows_and_whole_files_come_back(saved, tmp_path):
    restore(new := service_at(tmp_path / "new"), saved)
    with new.database.read() as session:
        assert [job.name for job in jobs.newest(session, None, 9, None)] == ["leaves"]
    assert [path.read_bytes() for path in new.store.path("models/é").iterdir()] == [CONTENT]


def test_nothing_is_overwritten(saved, tmp_path):
    old = service_at(tmp_path / "old")
    assert refusal(back_up, old, saved) == "target_in_use"
    assert refusal(back_up, old, old.store.path("backup.zip")) == "target_in_use"
    assert refusal(restore, old, saved) == "home_in_use"


def test_only_an_embedded_database_that_exists_is_saved(tmp_path):
    assert refusal(back_up, service_at(tmp_path / "typo"), tmp_path / "a.zip") == "no_database"
    server = service_at(tmp_path, database_url="postgresql://127.0.0.1/never-contacted")
    assert refusal(back_up, server, tmp_path / "a.zip") == "not_embedded"
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [lambda whole: whole[:-30], lambda whole: whole.replace(b"weights" + b"the", b"weights?he")],
    ids=["cut short", "changed"],
)
def test_a_damaged_backup_restores_nothing(saved, tmp_path, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    assert refusal(restore, service_at(tmp_path / "new"), saved) == "damaged_backup"
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["store/../../outside", "outside"])
def test_a_name_outside_the_store_restores_nothing(saved, tmp_path, name):
    with ZipFile(saved, "a") as archive:
        archive.writestr(name, "")
    assert refusal(restore, service_at(tmp_path / "new"), saved) == "damaged_backup"
    assert {path.name for path in tmp_path.iterdir()} == {"old", "backup.zip"}


def test_a_newer_backup_is_refused(tmp_path):
    with ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr(HEADER, json.dumps({"version": 2}))
    assert refusal(restore, service_at(tmp_path / "new"), tmp_path / "newer.zip") == "newer_format"
