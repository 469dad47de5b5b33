"""The small, seeded version of each script under `make acceptance`.

They run in this process and, where they can, share a service, as starting anew would take most
of their time.
"""

import importlib
import resource
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from benchmarks import common

REPOSITORY = Path(__file__).parent.parent
SCRIPTS = [
    f"{path.parent.name}/{path.stem}"
    for path in sorted(REPOSITORY.glob("benchmarks/*/*.py"))
    if "\ndef main(" in path.read_text() and path.stem != "other_servers"
]
SCRIPTS += ["speed/race/command"]
SHARING = [
    name
    for name in SCRIPTS
    if "race" in name or "fresh_stack" in (REPOSITORY / f"benchmarks/{name}.py").read_text()
]


def exit_code(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, "--small"])
    monkeypatch.chdir(REPOSITORY)
    memory_limit = resource.getrlimit(resource.RLIMIT_DATA)
    with pytest.raises(SystemExit) as ending:
        importlib.import_module(f"benchmarks.{script}".replace("/", ".")).main()
    assert resource.getrlimit(resource.RLIMIT_DATA) == memory_limit
    return ending.value.code


class TestOnTheirOwnServices:
    @pytest.mark.parametrize("script", [name for name in SCRIPTS if name not in SHARING])
    def test_the_small_version_passes(self, script, monkeypatch):
        assert exit_code(script, monkeypatch) == 0


class TestOnOneService:
    @pytest.fixture(scope="class")
    @classmethod
    def stack(cls):
        with common.fresh_stack(Path(tempfile.gettempdir()), common.DATA) as stack:
            yield stack

    @pytest.mark.parametrize("script", SHARING)
    def test_the_small_version_passes(self, script, stack, monkeypatch):
        monkeypatch.setattr(common, "fresh_stack", lambda *roots: nullcontext(stack))
        assert exit_code(script, monkeypatch) == 0
