"""A home with one of everything, made over HTTP, and what the service says of it."""

import json
import sqlite3
from contextlib import closing

from tercel import Client
from tercel.local import local_service
from tercel_core.state.retention import drop_old_checkpoints
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings
from tests.release.seeded import EFFICIENT
from tests.release.serving import api_alone, command, environment, until

# Frozen weights are the same in every file, so the archive holds them once.
FROZEN = {**EFFICIENT, "frozen_stages": 4}
UNET = {"backbone": "light_unet", "width": 4}
# Small patches make for a shallow U-Net.
PATCHES = {"patch_size": [16, 16], "max_steps_per_epoch": 8, "eval_interval": 10}
IMAGES = {
    "leaves@1": ["leaves/healthy/0.png", "leaves/rust/1.png", "leaves/blight/1.png"],
    "leaves@2": ["leaves/healthy/0.png", "leaves/rust/1.png", "leaves/blight/1.png"],
    "boxes@1": ["boxes/test/images/0.png", "boxes/test/images/1.png"],
    "masks@1": ["masks/images/0.png", "masks/images/1.png"],
}


def make_home(folder):
    home = folder / "home"
    token = command("token", "create", "--scope=write", f"--home={home}")
    settings = environment(folder, home)
    with (
        local_service(home, [folder / "data"], env=settings) as service,
        Client(service.url, token) as client,
    ):
        jobs, datasets = _work(client, folder / "data")
        models = _export(client, folder)
    # Succeeded jobs lose their checkpoints, as they do after a month. It keeps the fixtures small.
    drop_old_checkpoints(Service.connect(Settings(home=home, keep_checkpoints_days=0)))
    with api_alone(folder, home, token) as client:
        queued = _spec("queued", {"id": datasets["upload"]}, UNET, 1, **PATCHES)
        jobs["queued"] = client.submit(queued)["id"]
        answers = {path: json.loads(client.fetch(path)) for path in _paths(jobs, datasets)}
        openapi = json.loads(client.fetch("/openapi.json"))
    command("backup", folder / "backup.zip", f"--home={home}")
    with closing(sqlite3.connect(home / "tercel.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    record = {"token": token, "jobs": jobs, "datasets": datasets, "models": models}
    return {"home": record, "answers": answers, "openapi": openapi}


def _spec(name, dataset, network, epochs, **train):
    train = {"epochs": epochs, "precision": "fp32", **train}
    return {"name": name, "dataset": dataset, "network": network, "train": train}


def _succeed(client, job):
    assert client.wait(job["id"])["status"] == "succeeded", client.logs(job["id"])
    return job["id"]


def _work(client, data):
    upload = client.upload(data / "masks")["id"]
    leaves, boxes = {"path": str(data / "leaves")}, {"path": str(data / "boxes")}
    split = {**leaves, "split": {"val": 0.35}}
    specs = {
        "classification": _spec("leaves", split, FROZEN, 3, image_size=32),
        "detection": _spec("boxes", boxes, {**FROZEN, "width": 16}, 40, image_size=64),
        "segmentation": _spec("masks", {"id": upload}, UNET, 10, **PATCHES),
        "evaluation": {"kind": "evaluate", "model": "leaves", "dataset": leaves, "split": "all"},
    }
    jobs = {name: _succeed(client, client.submit(spec)) for name, spec in specs.items()}

    corrected = client.dataset(client.dataset_of(jobs["classification"])["id"], wait=True)["id"]
    decisions = [
        {"sample": "blight/0.png", "action": "relabel", "label": "rust"},
        {"sample": "blight/4.png", "action": "exclude"},
        {"sample": "blight/1.png", "action": "confirm"},
        {"sample": "healthy/2.png", "action": "relabel", "label": "rust"},
    ]
    client.undo(corrected, client.correct(corrected, decisions)["corrections"][-1]["id"])
    jobs["retraining"] = _succeed(client, client.retrain(jobs["classification"]))

    endless = _spec("endless", {"id": upload}, UNET, 10**6, warmup=0, **PATCHES)
    jobs["cancelled"] = cancelled = client.submit(endless)["id"]
    until(lambda: b"checkpoints/best.pt" in client.fetch(f"/jobs/{cancelled}/artifacts"))
    until(lambda: client.job(cancelled)["best"])
    client.control(cancelled, "cancel")
    assert client.wait(cancelled)["status"] == "cancelled"
    return jobs, {"upload": upload, "corrected": corrected}


def _export(client, folder):
    models = {}
    (folder / "bundles").mkdir()
    for model, images in IMAGES.items():
        name, version = model.split("@")
        client.export(name, version, folder / f"bundles/{model}.safetensors")
        answer = client.predict(model, [folder / "data" / image for image in images])
        models[model] = {"images": images, "predictions": answer["predictions"]}
    return models


def _paths(jobs, datasets):
    yield from ("/jobs", "/datasets", "/models", "/models/leaves/compare?a=1&b=2")
    for name, job in jobs.items():
        parts = ["", "/metrics?limit=1000", "/artifacts"]
        if name != "queued":
            parts += ["/samples"]
        if name not in ("queued", "cancelled"):
            parts += ["/bad-cases", "/label-issues"]
        yield from (f"/jobs/{job}{part}" for part in parts)
    for dataset in datasets.values():
        parts = ["", "/corrections", "/corrections?with_undone=true"]
        yield from (f"/datasets/{dataset}{part}" for part in parts)
    yield f"/datasets/{datasets['corrected']}/corrections?revision=1"
    for name in ("leaves", "boxes", "masks"):
        yield from (f"/models/{name}", f"/models/{name}/history")
