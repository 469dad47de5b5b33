"""A bundle as the store keeps it."""

from functools import partial

import pytest

from tercel_core.errors import TercelError
from tercel_core.inference import bundle_splitting
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.predictor import Predictor
from tercel_core.pipeline import export
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Promotion
from tercel_core.spec.serving import Release
from tercel_core.state.disk import prune
from tercel_core.state.migrate import migrate
from tercel_core.state.model_removal import delete_model
from tercel_core.state.models import parts, registry
from tercel_core.state.models.model_files import copy_whole, fetch_bundle, fetch_model
from tercel_core.state.models.storing import store_split
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings
from tests.support.runs import Run
from tests.support.tiny_backbones import save_tiny_weights


@pytest.fixture(scope="module")
def bundles(colours, tmp_path_factory):
    """Two probes on one frozen transformer, at different sizes, with graphs in fp32 and int8."""
    folder, found = tmp_path_factory.mktemp("probes"), {}
    network = {"architecture": "probe", "backbone": "test_vit"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "WORTH_APPROXIMATING", 0)
        patch.setattr(export, "LARGEST_LOSS", 1)
        for name, size in {"a": 32, "b": 48}.items():
            spec = {
                "dataset": {"path": str(colours)},
                "network": network,
                "train": {"image_size": size},
            }
            run = Run(folder / name, exports=True, weights=save_tiny_weights(folder))
            found[name] = run.train(spec).result.bundle
    return found


@pytest.fixture(params=["sqlite", "postgresql"])
def service(request, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle_splitting, "SMALLEST_PART_BYTES", 0)
    url = request.getfixturevalue("postgres")() if request.param == "postgresql" else None
    migrate((service := Service.connect(Settings(home=tmp_path, database_url=url))).database)
    yield service
    service.database.engine.dispose()


def add(service, name, bundle, meanwhile=lambda: None):
    assign = store_split(service.store, bundle, key := f"models/{name}/model.safetensors")
    meanwhile()
    spec = parse_spec(BundleFile(bundle).record["spec"])
    new = registry.NewVersion(name, name, "classification", [], spec, Release(), key)
    with service.database.write() as session:
        assign(session, registry.add_version(session, new, Promotion(promoted=True, detail="")))


def whole(service, name):
    target = service.store.root.parent / "whole"
    fetch_model(service, name, partial(copy_whole, target=target))
    return target.read_bytes()


def test_versions_share_a_backbone_and_each_comes_back_whole(service, bundles, colours):
    add(service, "a", bundles["a"])
    shared = service.store.sizes(parts.FOLDER)
    add(service, "b", bundles["b"])
    assert service.store.sizes(parts.FOLDER) == shared != {}
    delete_model(service, "a", 1)
    path = fetch_model(service, "b", fetch_bundle)[1]
    forms = {form for cuts in BundleFile(path).record["cuts"].values() for *_, form in cuts}
    assert forms == {"same", "transposed", "int8"}
    assert path.stat().st_size < bundles["b"].stat().st_size / 2
    assert whole(service, "b") == bundles["b"].read_bytes()
    files = [("a", colours / "test/red/0.png")]
    assert Predictor(path).predict(files) == Predictor(bundles["b"]).predict(files)
    delete_model(service, "b", 1)
    assert service.store.sizes("models") == {}


def test_no_version_is_added_on_parts_that_a_deletion_has_just_removed(service, bundles):
    add(service, "a", bundles["a"])
    with pytest.raises(TercelError, match="Try again"):
        add(service, "b", bundles["b"], meanwhile=lambda: delete_model(service, "a", 1))
    add(service, "b", bundles["b"])
    assert whole(service, "b") == bundles["b"].read_bytes()


def test_no_version_is_added_on_a_file_that_a_prune_has_just_removed(service, bundles, monkeypatch):
    monkeypatch.setattr(bundle_splitting, "SMALLEST_PART_BYTES", 2**40)
    with pytest.raises(TercelError, match="Try again"):
        add(service, "a", bundles["a"], meanwhile=lambda: prune(service))


@pytest.mark.parametrize("service", ["sqlite"], indirect=True)
def test_a_damaged_or_lost_part_is_named_and_never_served(service, bundles):
    add(service, "a", bundles["a"])
    part = next(service.store.path(parts.FOLDER).iterdir())
    part.write_bytes(part.read_bytes()[:-4] + b"\x01\x02\x03\x04")
    for code in ("damaged_bundle", "bundle_missing"):
        with pytest.raises(TercelError) as refusal:
            Predictor(fetch_model(service, "a", fetch_bundle)[1])
        assert refusal.value.code == code
        part.unlink(missing_ok=True)
