"""The small, seeded version of each script under `make acceptance`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
SCRIPTS = re.search("ACCEPTANCE := (.*)", (REPOSITORY / "Makefile").read_text())[1].split()


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_small_version_passes(script):
    command = [sys.executable, "-m", f"benchmarks.{script}", "--small"]
    ran = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
