"""Candidates compete within one job, and a job resumes between and within them."""

import pytest

from tercel_core.engine.ranking import beats
from tercel_core.errors import Conflict, InvalidInput
from tercel_core.inference.bundle import load_bundle
from tercel_core.tasks.classification.task import Classification
from tercel_core.tasks.search import Proposal
from tercel_core.tasks.whole_image import candidates
from tests.support.runs import Run, same_weights

SIZE = {"image_size": 32}
SCRATCH = {"backbone": "test_resnet", "pretrained": False}
WEAK = Proposal("weak", SCRATCH, SIZE | {"epochs": 1, "lr": 1e-5})
PROBE = Proposal("probe", {"architecture": "probe", "backbone": "test_vit"}, SIZE, may_teach=True)
LATE = Proposal("late", SCRATCH, SIZE | {"epochs": 3, "lr": 1e-5, "eval_interval": 1})


class Killed(BaseException):
    """Nothing catches it, so the run leaves what a killed process would."""


@pytest.fixture
def compete(monkeypatch, colours, weights_folder, tmp_path):
    def run(proposals, folder="out", on_event=None, **fields):
        propose = staticmethod(lambda search: search.first_untried(proposals))
        monkeypatch.setattr(Classification, "propose", propose)
        started = Run(tmp_path / folder, on_event, weights=weights_folder, checkpoint_seconds=0)
        return started.train({"dataset": {"path": str(colours)}, **fields})

    monkeypatch.setattr("tercel_core.inference.latency.TIMING_SECONDS", 0.01)
    return run


def listed(run):
    return [e for e in run.events if hasattr(e, "candidates")][-1].candidates


def history(*runs):
    """As the service keeps it: a resume forgets what came after its step."""
    rows = {}
    for event in (event for run in runs for event in run.events):
        if type(event).__name__ == "Resumed":
            rows = {key: value for key, value in rows.items() if key[0] <= event.step}
        elif event.type == "metrics":
            rows[event.step, event.split] = event.values["loss"]
    return rows


def test_each_better_candidate_is_published_and_the_best_is_served(compete):
    run = compete([WEAK, PROBE, LATE])
    weak, probe, late = listed(run)
    assert [each.chosen for each in (weak, probe, late)] == [False, True, False]
    assert probe.val["accuracy"] == run.result.val["accuracy"] > late.val["accuracy"]
    assert all(each.latency_ms > 0 for each in listed(run))
    assert weak.first_step < probe.first_step < late.first_step
    published = [event.best.step for event in run.events if type(event).__name__ == "Improved"]
    assert published == [probe.first_step - 1, probe.first_step]
    assert load_bundle(run.result.bundle).model.config.architecture == "probe"
    assert run.result.spec.network.backbone == "test_vit"


@pytest.mark.long
@pytest.mark.parametrize("moment", ["between", "preparing", "within", "closing"])
def test_a_killed_search_ends_as_an_undisturbed_one(compete, moment):
    killed = []

    def kill(run, event):
        shown = len(getattr(event, "candidates", ()))
        phase = getattr(getattr(event, "progress", None), "phase", None)
        if {
            "between": shown == 2 and event.candidates[1].val and event.candidates[1].seconds,
            "preparing": phase == "fitting_head",
            "within": event.type == "metrics" and event.step > 12,
            "closing": phase == "scoring",
        }[moment]:
            killed.append(run)
            raise Killed

    with pytest.raises(Killed):
        compete([WEAK, PROBE, LATE], "killed", kill)
    resumed, whole = (compete([WEAK, PROBE, LATE], folder) for folder in ("killed", "whole"))
    assert history(*killed, resumed) == history(whole)
    assert min(history(resumed), default=(99,))[0] > {"within": 10}.get(moment, 4)
    assert same_weights(resumed.served_weights(), whole.served_weights())
    assert same_weights(resumed.last_state()["network"], whole.last_state()["network"])
    assert [(c.name, c.val, c.chosen) for c in listed(resumed)] == [
        (c.name, c.val, c.chosen) for c in listed(whole)
    ]


def test_a_stop_keeps_the_leader_and_a_resume_tries_the_rest(compete):
    def stop(run, event):
        if getattr(getattr(event, "progress", None), "phase", None) == "fitting_head":
            run.context.stop.set()

    assert compete([WEAK, PROBE], on_event=stop).result.spec.network.backbone == "test_resnet"
    assert compete([WEAK, PROBE]).result.spec.network.backbone == "test_vit"


def test_a_failing_candidate_is_left_out(compete):
    diverging = Proposal("diverging", SCRATCH, SIZE | {"epochs": 5, "lr": 1e30, "clip_norm": 0})
    run = compete([PROBE, diverging])
    assert "diverging" in run.warnings()["candidate_failed"]
    assert [(c.chosen, c.val is None) for c in listed(run)] == [(True, False), (False, True)]


def test_a_slow_candidate_only_teaches(compete, monkeypatch):
    def scripted(model, *_, **__):
        return 50.0 if model.config.architecture == "probe" else 5.0

    monkeypatch.setattr("tercel_core.pipeline.search.listing.served_latency_ms", scripted)
    student = Proposal("student", SCRATCH, SIZE | {"epochs": 8, "lr": 3e-3}, teacher="probe")
    run = compete([WEAK, PROBE, student], max_latency_ms=10)
    assert [(c.is_too_slow, c.chosen) for c in listed(run)] == [(0, 0), (1, 0), (0, 1)]
    assert "distillation_loss" in run.of("metrics", split="train")[-1].values
    with pytest.raises(InvalidInput, match=r"within 1 ms\. The quickest, test_resnet, takes 5 ms"):
        compete([WEAK, LATE], "none", max_latency_ms=1)


@pytest.mark.parametrize("limit", [None, 10])
def test_every_default_classifier_runs_from_a_path_and_a_budget(
    colours, weights_folder, tmp_path, monkeypatch, limit
):
    tiny = {
        "DINO_SMALL": "test_vit",
        "CONVNEXT": "test_convnext",
        "DEFAULT_BACKBONE": "test_resnet",
    }
    for name, backbone in tiny.items():
        monkeypatch.setattr(candidates, name, backbone)
    for name, value in {
        "tasks.whole_image.defaults.EFFORT": {"cpu": (1, 1, 1)},
        "tasks.whole_image.defaults.BUDGET_EFFORT": 1,
        "pipeline.search.listing.served_latency_ms": lambda model, *_, **__: (
            5 if model.config.backbone == "test_resnet" else 50
        ),
    }.items():
        monkeypatch.setattr(f"tercel_core.{name}", value)
    spec = {"dataset": {"path": str(colours)}, "train": SIZE | {"max_minutes": 10}}
    run = Run(tmp_path, weights=weights_folder).train(spec | {"max_latency_ms": limit})
    assert "candidate_failed" not in run.warnings()
    assert len(listed(run)) >= 4
    assert all(each.val for each in listed(run))
    assert run.result.test["accuracy"] == 1


def test_a_named_network_has_no_rivals(compete):
    run = compete([PROBE], network=SCRATCH, train=WEAK.train)
    assert [(c.backbone, c.chosen) for c in listed(run)] == [("test_resnet", True)]


def test_a_folder_of_another_request_is_refused_and_a_damaged_record_starts_over(compete, tmp_path):
    compete([WEAK])
    with pytest.raises(Conflict, match="another spec"):
        compete([WEAK], train={"seed": 1})
    (tmp_path / "out/checkpoints/candidates.json").write_text("{")
    assert "starting over" in compete([WEAK]).warnings()["damaged_checkpoint"]


@pytest.mark.parametrize(
    ("accuracy", "loss", "samples", "wins"),
    [
        (0.92, 0.4, 100, False),
        (0.88, 0.2, 100, True),
        (0.92, 0.4, 10_000, True),
        (0.8, 0.2, 100, False),
    ],
)
def test_the_loss_decides_within_a_standard_error(accuracy, loss, samples, wins):
    ours = {"accuracy": accuracy, "loss": loss, "samples": samples}
    assert beats(ours, {"accuracy": 0.9, "loss": 0.3, "samples": samples}, "accuracy") == wins
