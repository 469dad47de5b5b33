"""A ClearML data set. Its client has global state and may never return, so it gets a process."""

import json
import subprocess
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.cache_space import CacheSpace
from tercel_core.data.sources.limits import Allowance
from tercel_core.errors import Interrupted, InvalidInput
from tercel_core.files import fingerprint, visible_files
from tercel_core.spec.dataset import ClearMLSource
from tercel_core.subprocesses import kill_child, start_child

SILENCE_SECONDS = 300
# The client keeps a file as it was downloaded, in a parent version's folder, and in the result.
CLIENTS_COPIES = 3
ANSWER_FILE = "answer.json"


def pin(source: ClearMLSource, context: RunContext) -> ClearMLSource:
    """A finalised data set never changes, so its id is its revision."""
    if source.id:
        return source
    with TemporaryDirectory(prefix="tercel-") as folder:
        return ClearMLSource(id=_run_client("find", source, Path(folder), context)["id"])


def download(source: ClearMLSource, context: RunContext) -> Path:
    name = fingerprint(["clearml", source.id])
    return CacheSpace(context).folder(name, partial(_fill, source, context))


def _fill(source: ClearMLSource, context: RunContext, folder: Path) -> None:
    with TemporaryDirectory(dir=folder, prefix=".") as work:
        facts = _run_client("find", source, Path(work), context)
        _require_within_limit(facts["size"], context)
        copy = Path(_run_client("download", source, Path(work), context, facts["size"])["folder"])
        # A link's size may be unstated, or its file may have grown since.
        _require_within_limit(_size_of(copy), context)
        for path in copy.iterdir():
            if not path.name.startswith("."):
                path.replace(folder / path.name)


def _require_within_limit(size: int, context: RunContext) -> None:
    Allowance(size, context.largest_dataset_bytes).require(size, 0)


def _size_of(folder: Path) -> int:
    return sum(stat.st_size for stat in visible_files(folder).values())


def _run_client(
    action: str, source: ClearMLSource, work: Path, context: RunContext, size: int = 0
) -> dict[str, Any]:
    if find_spec("clearml") is None:
        raise InvalidInput("missing_extra", "ClearML needs its client: install 'tercel[clearml]'.")
    answer = work / ANSWER_FILE
    answer.unlink(missing_ok=True)
    arguments = (action, source.model_dump_json(), str(answer))
    environment = {"CLEARML_CACHE_DIR": str(work / "cache")}
    child = start_child("tercel_core.data.sources.clearml_client", *arguments, env=environment)
    written, grew_at = 0, time.monotonic()
    try:
        while child.poll() is None and time.monotonic() - grew_at < SILENCE_SECONDS:
            if context.interrupt.is_set():
                raise Interrupted
            if (now := _size_of(work)) != written:
                written, grew_at = now, time.monotonic()
                _require_within_limit(written // CLIENTS_COPIES, context)
            context.report("downloading", phase_fraction=min(1, written / size) if size else None)
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)
    finally:
        kill_child(child)
    if not answer.exists():
        raise InvalidInput(
            "download_failed", "ClearML did not answer. Check CLEARML_API_HOST, and try again."
        )
    content: dict[str, Any] = json.loads(answer.read_text())
    if "code" in content:
        raise InvalidInput(content["code"], content["detail"])
    return content
