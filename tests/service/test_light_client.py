"""The wheel of client/, with nothing importable but the dependencies that it declares."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

CLIENT = Path(__file__).parents[2] / "client"


def link_dependencies(distribution, site):
    for requirement in map(Requirement, distribution.requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            needed = metadata.distribution(requirement.name)
            for top in {file.parts[0] for file in needed.files}:
                if not (site / top).exists():
                    (site / top).symlink_to(needed.locate_file(top))
            link_dependencies(needed, site)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", site]
    subprocess.run(build, check=True, cwd=CLIENT)
    ZipFile(next(site.glob("*.whl"))).extractall(site)
    link_dependencies(metadata.Distribution.at(next(site.glob("*.dist-info"))), site)
    return site


@pytest.fixture
def light(site, tercel, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-S", "-m", "tercel", *arguments]
        environment = os.environ | {"PYTHONPATH": str(site), "TERCEL_URL": tercel.url}
        options = {"env": environment, "cwd": tmp_path, "capture_output": True, "text": True}
        return subprocess.run(command, **options)

    return run


def test_the_commands_that_call_a_service_work(light, trained, colours):
    assert "accuracy, macro_f1" in light("tasks").stdout
    assert "val: accuracy" in light("watch", trained["id"]).stdout
    assert light("predict", "shared", colours / "test/red/0.png").returncode == 0


@pytest.mark.parametrize("command", ["up", "demo", "doctor", "token list"])
def test_the_commands_that_need_the_service_say_what_to_install(light, command):
    refused = light(*command.split())
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error (service_not_installed)")


def test_it_has_the_services_version_and_does_not_hide_its_core(site):
    (client,) = metadata.distributions(name="tercel-client", path=[str(site)])
    assert client.version == metadata.version("tercel")
    environment = {"PYTHONPATH": f"{site}:{CLIENT.parent / 'core'}"}
    command = [sys.executable, "-S", "-c", "import tercel, tercel_core.secrecy"]
    subprocess.run(command, env=environment, check=True)
