"""Published weights, on a machine with and without the hub."""

import hashlib
import socket
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tercel import cli, doctor
from tercel_core.backbones import published
from tercel_core.backbones.weights import find_weights, published_config
from tercel_core.errors import InvalidInput
from tercel_core.pipeline.licences import licences_of
from tercel_core.spec.job import parse_spec
from tests.support.stand_ins import StandIn

EVERY = published.default_weights(with_gpu=True)


class ModelHub(StandIn):
    """Each repository's file holds its own address."""

    def answer(self, method, path, headers, body):
        self.downloads[path] += method == "GET"
        etag = f'"{hashlib.sha256(path.encode()).hexdigest()}"'
        return 200, path.encode(), {"X-Repo-Commit": "0" * 40, "ETag": etag}


@pytest.fixture
def hub_at(monkeypatch, tmp_path):
    def point(url):
        settings = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_ETAG_TIMEOUT": 0.2,
        }
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)

    monkeypatch.setattr(published, "_unreachable_until", {})
    return point


@pytest.mark.parametrize("backbone", EVERY)
def test_default_weights_allow_commercial_use_and_lie_where_the_command_looks(backbone):
    config = published_config(backbone)
    assert config.license in ("apache-2.0", "mit")
    assert config.hf_hub_id == published.default_repository(backbone)


def test_each_backbone_of_a_model_has_its_licence():
    def held(**network):
        spec = parse_spec({"dataset": {"path": "/leaves"}, "network": network})
        found = licences_of(SimpleNamespace(spec=spec, earlier_model=None))
        return {each.weights: each.licence for each in found}

    more = {"more_backbones": ["convnextv2_atto.fcmae", "not_timms"]}
    assert held(backbone=EVERY[0], pretrained=True, settings=more) == {
        EVERY[0]: "apache-2.0",
        "convnextv2_atto.fcmae": "cc-by-nc-4.0",
        "not_timms": None,
    }
    assert held(backbone=EVERY[0], pretrained=False) == {}


def test_fetched_weights_are_found_by_the_doctor_and_by_a_run(hub_at, tmp_path, monkeypatch):
    folder = tmp_path / "weights"
    service = SimpleNamespace(settings=SimpleNamespace(weights_dir=folder))
    monkeypatch.setattr(doctor, "gpu_ids", lambda: ["0"])
    with ModelHub().serving() as hub:
        hub_at(hub.url)
        assert CliRunner().invoke(cli.app, ["weights", "fetch", "--to", folder]).exit_code == 0
        state, detail = doctor._weights(service)
        assert (state, [name for name in EVERY if name in detail]) == ("warning", EVERY[-1:])
        monkeypatch.setenv("TERCEL_WEIGHTS_DIR", str(folder))
        assert CliRunner().invoke(cli.app, ["weights", "fetch", "--all"]).exit_code == 0
    assert list(hub.downloads.values()) == [1] * len(EVERY)
    assert doctor._weights(service)[0] == "ok"
    for name in EVERY:
        assert find_weights(name, None) == folder / f"{name}.safetensors"
        assert name in find_weights(name, None).read_text()


def test_a_hub_that_never_answers_is_asked_once_for_all_backbones(hub_at):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub_at(f"http://127.0.0.1:{silent.getsockname()[1]}")
        for name in EVERY:
            with pytest.raises(InvalidInput, match="tercel weights fetch"):
                find_weights(name, None)
        assert CliRunner().invoke(cli.app, ["weights", "fetch"]).exit_code == 1
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
