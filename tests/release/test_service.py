"""Today's service on the release's home and backup. One module, so that they share a service."""

import json
from collections import Counter
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from tercel import ApiError, Client
from tercel.cli import app
from tercel_core.inference.predictor import Predictor
from tests.release.compare import breaks
from tests.release.predictions import prediction_breaks
from tests.release.schemas import Comparison
from tests.release.serving import api_alone, command, until
from tests.release.stored import recorded

MODELS = recorded("home")["models"]
LISTS = ("/jobs", "/datasets", "/models")


def answer_breaks(client, answers):
    return [
        found
        for path, old in answers.items()
        for found in breaks(old, json.loads(client.fetch(path)), path, 1e-9)
    ]


@pytest.fixture(scope="module")
def first_breaks(client, stored, home):
    """Before any test changes the home. The queued job starts at once, which changes the lists."""
    answers = recorded("answers", stored)
    queued = home["jobs"]["queued"]
    return answer_breaks(
        client, {p: a for p, a in answers.items() if p not in LISTS and queued not in p}
    )


@pytest.fixture
def service(client, first_breaks):
    return client


def test_the_home_gives_every_recorded_answer(first_breaks):
    assert first_breaks == []


def test_the_restored_backup_gives_every_recorded_answer(stored, home, tmp_path):
    answers = recorded("answers")
    for queued in (answers["/jobs"]["items"][0], answers[f"/jobs/{home['jobs']['queued']}"]):
        del queued["warnings"]  # They say whether a worker is alive just now.
    command("restore", stored / "backup.zip", f"--home={tmp_path}")
    with api_alone(stored, tmp_path, home["token"]) as client:
        assert answer_breaks(client, answers) == []
        client.export("masks", 1, tmp_path / "masks")
    assert (tmp_path / "masks").read_bytes() == (
        stored / "bundles/masks@1.safetensors"
    ).read_bytes()


def test_the_token_is_still_needed(service):
    with Client(service.url) as stranger, pytest.raises(ApiError) as refusal:
        stranger.jobs()
    assert refusal.value.code == "token_required"


def test_every_route_parameter_and_field_is_still_offered(service):
    openapi = json.loads(service.fetch("/openapi.json"))
    assert list(Comparison(recorded("openapi"), openapi).breaks()) == []


def test_stored_pictures_are_still_served(service, home):
    cases = [case for job in home["jobs"].values() for case in service.job(job)["bad_cases"][:1]]
    assert len(cases) > 3
    for case in cases:
        Image.open(BytesIO(service.fetch(case["image_url"]))).load()


@pytest.mark.parametrize("name", recorded("home")["datasets"])
def test_a_stored_data_set_shows_the_samples_that_it_counted(name, service, home):
    dataset = service.dataset(home["datasets"][name])
    if dataset["status"] != "ready":
        with pytest.raises(ApiError, match="Check it again"):
            next(service.dataset_samples(dataset["id"]))
        return
    samples = list(service.dataset_samples(dataset["id"], revision=0))
    assert Counter(sample["split"] for sample in samples) == +Counter(dataset["splits"])
    last = samples[-1]
    for url in (last[key] for key in ("image_url", "mask_url") if key in last):
        assert Image.open(BytesIO(service.fetch(url))).size == (last["width"], last["height"])


@pytest.mark.parametrize("model", MODELS)
def test_a_model_predicts_as_it_did_when_served_imported_or_loaded(model, service, stored):
    old, bundle = MODELS[model]["predictions"], stored / f"bundles/{model}.safetensors"
    images = [stored / "data" / name for name in MODELS[model]["images"]]
    imported = f"imported-{model.replace('@', '-')}"
    assert service.import_model(bundle, name=imported)["version"] == 1
    for name in (model, imported):
        assert list(prediction_breaks(old, service.predict(name, images)["predictions"])) == []
    loaded = Predictor(str(bundle)).predict([(image.name, image) for image in images])
    assert list(prediction_breaks(old, [one.model_dump(mode="json") for one in loaded])) == []


def test_the_queued_job_runs(service, home):
    job = service.wait(home["jobs"]["queued"])
    assert (job["status"], job["model"]["version"]) == ("succeeded", 1), job["error"]


def test_the_cancelled_job_goes_on_from_its_step(service, home):
    job_id = home["jobs"]["cancelled"]
    history = service.metrics(job_id)
    step = service.job(job_id)["best"]["step"]
    service.control(job_id, "resume")
    until(lambda: len(service.metrics(job_id)) > len(history) or service.job(job_id)["error"])
    service.control(job_id, "stop")
    job = service.wait(job_id)
    assert (job["status"], job["attempt"], job["warnings"]) == ("succeeded", 2, [])
    # The rows have their times, so a run that started over would not have these.
    kept = [row for row in history if row["step"] <= step]
    assert service.metrics(job_id)[: len(kept)] == kept
    assert service.metrics(job_id)[-1]["step"] > history[-1]["step"]


def test_a_job_is_retrained_on_old_and_new_corrections(service, home):
    first, dataset = home["jobs"]["classification"], home["datasets"]["corrected"]
    assert service.dataset_of(first)["id"] == dataset
    revised = service.correct(dataset, [{"sample": "blight/8.png", "action": "exclude"}])
    job = service.wait(service.retrain(first)["id"])
    assert (job["status"], job["model"]["version"]) == ("succeeded", 3), job["error"]
    before, after = (
        {s["sample"]: s["split"] for s in service.samples(j)} for j in (first, job["id"])
    )
    del before["blight/4.png"], before["blight/8.png"]
    assert after == before
    assert service.undo(dataset, revised["corrections"][0]["id"])["revision"] == 4


def test_an_old_retrain_does_not_pin_the_classes_that_it_was_posted_with(service, home):
    old = service.job(home["jobs"]["retraining"])
    new = service.control(service.retrain(old["id"])["id"], "cancel")
    assert ("classes" in old["request"], "classes" in new["spec"]) == (True, False)


@pytest.mark.parametrize(
    "line",
    [
        "jobs --json",
        "jobs {job} --json",
        "watch {job} --json",
        "models leaves --json",
        "compare leaves 1 2 --json",
        "mistakes {job} --truth blight --limit 3 --json",
        "suspects {job} --limit 3 --json",
        "corrections {job} --json",
        "predict masks data/masks/images/0.png --masks saved --fast --json",
        "promote boxes 1 --json",
        "import bundles/masks@1.safetensors --name by-command --json",
    ],
)
def test_a_command_prints_json(line, service, home, stored, monkeypatch):
    monkeypatch.chdir(stored)
    words = line.format(job=home["jobs"]["classification"]).split()
    result = CliRunner(env={"TERCEL_URL": service.url, "TERCEL_TOKEN": home["token"]}).invoke(
        app, words
    )
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)


@pytest.mark.parametrize(
    ("line", "holds"),
    [("report {job} --output {file}.html", b"blight"), ("export leaves@1 {file}.onnx", b"Conv")],
)
def test_a_command_writes_its_file(line, holds, service, home, tmp_path):
    words = [
        w.format(job=home["jobs"]["classification"], file=tmp_path / "a") for w in line.split()
    ]
    result = CliRunner(env={"TERCEL_URL": service.url, "TERCEL_TOKEN": home["token"]}).invoke(
        app, words
    )
    assert result.exit_code == 0, result.output
    assert holds in Path(words[-1]).read_bytes()
