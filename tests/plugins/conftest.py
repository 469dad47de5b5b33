"""One service, with the example package installed, and an architecture that hangs on request."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import running_tercel

HERE = Path(__file__).parent


@pytest.fixture(scope="package")
def tercel(tmp_path_factory, root):
    site = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, HERE.parents[1] / "examples/keypoints"], check=True)
    (record := site / "hanging-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: hanging\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[tercel.architectures.classification]\nhanging = hanging"
    )
    (site / "hanging.py").write_text((HERE / "hanging.py").read_text())
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    with running_tercel(tmp_path_factory.mktemp("home"), root, PYTHONPATH=path) as service:
        yield service
