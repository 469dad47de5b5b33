from tests.support.data import paint_classes


def resolved(tercel, job_id):
    job = tercel.until(job_id, lambda job: job["classes"])
    tercel.post(f"/jobs/{job_id}/cancel")
    return job


def test_a_retrain_resolves_the_request_again_on_more_data_and_a_new_class(tercel, root):
    folder = paint_classes(root / "sprouting", 6, ["red", "blue"])
    request = {
        "dataset": {"path": "sprouting"},
        "network": {"backbone": "test_resnet", "pretrained": True},
        "train": {"image_size": 32, "max_steps_per_epoch": 1, "eval_interval": 30},
    }
    first = resolved(tercel, tercel.submit(request))
    assert first["request"] == request
    assert (first["spec"]["dataset"]["path"], first["spec"]["name"]) == (str(folder), "sprouting")

    paint_classes(folder, 260, ["red", "blue"], seed=1)
    paint_classes(folder, 6, ["green"])
    second = resolved(tercel, tercel.post(f"/jobs/{first['id']}/retrain").json()["id"])
    assert (second["name"], second["classes"]) == ("sprouting", ["blue", "green", "red"])
    before, after = first["spec"]["train"], second["spec"]["train"]
    assert after["epochs"] < before["epochs"]
    assert after["batch_size"] > before["batch_size"]
    assert second["spec"]["dataset"]["split"] == first["spec"]["dataset"]["split"]

    third = tercel.post(f"/jobs/{second['id']}/retrain", json={"max_minutes": 1}).json()
    tercel.post(f"/jobs/{third['id']}/cancel")
    assert third["request"] == second["request"] | {"train": request["train"] | {"max_minutes": 1}}
    assert "epochs" not in third["spec"]["train"]
