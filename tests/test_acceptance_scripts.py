"""The small, seeded version of each script under `make acceptance`.

They run in this process and share a service, as starting each anew would take most of their time.
"""

import importlib
import re
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from benchmarks import common

REPOSITORY = Path(__file__).parent.parent
SCRIPTS = re.search("ACCEPTANCE := (.*)", (REPOSITORY / "Makefile").read_text())[1].split()


@pytest.fixture(scope="module")
def shared_stack():
    with common.fresh_stack(Path(tempfile.gettempdir()), common.DATA) as stack:
        yield stack


@pytest.mark.parametrize("script", [*SCRIPTS, "race.command"])
def test_the_small_version_passes(script, shared_stack, monkeypatch):
    module = importlib.import_module(f"benchmarks.{script}")
    monkeypatch.setattr(common, "fresh_stack", lambda *roots: nullcontext(shared_stack))
    monkeypatch.setattr(sys, "argv", [script, "--small"])
    monkeypatch.chdir(REPOSITORY)
    with pytest.raises(SystemExit) as ending:
        module.main()
    assert ending.value.code == 0
