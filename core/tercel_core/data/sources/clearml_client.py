"""The process that talks to ClearML: python -m … find|download SOURCE ANSWER_FILE."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from tercel_core import subprocesses
from tercel_core.errors import InvalidInput, listing
from tercel_core.files import write_atomically
from tercel_core.secrecy import without_secrets
from tercel_core.spec.dataset import ClearMLSource

KEYS = "CLEARML_API_HOST, CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY on the worker"
# By default the client tries 240 times, for hours.
RETRIES = dict.fromkeys(("total", "connect", "read", "redirect", "status"), 3)
OVERRIDES = {"api": {"http": {"retries": RETRIES, "wait_on_maintenance_forever": False}}}


def connect() -> None:
    """Log in once, before the calls that would turn a refusal into an empty result."""
    from clearml.backend_api import load_config
    from clearml.backend_api.session import Session
    from clearml.backend_interface.base import InterfaceBase

    config: Any = load_config()
    config.set_overrides(OVERRIDES)
    InterfaceBase._set_default_session(Session(config=config))


def _answer(action: str, source: ClearMLSource) -> dict[str, Any]:
    from clearml import Dataset

    connect()
    try:
        dataset = Dataset.get(
            dataset_id=source.id,
            dataset_project=source.project,
            dataset_name=source.name,
            dataset_version=source.version,
            only_completed=True,
        )
    except ValueError as error:
        if "state" in str(error):  # It exists, and its list of files could not be fetched.
            raise
        raise InvalidInput(
            "source_not_found",
            f"ClearML has no such finalised data set ({error!s:.200}). Check dataset.clearml.",
        ) from None
    if action == "find":
        entries: list[Any] = [*dataset.file_entries, *dataset.link_entries]
        return {"id": dataset.id, "size": sum(entry.size or 0 for entry in entries)}
    folder = dataset.get_local_copy(use_soft_links=False)
    # The client says nothing when an archive fails to unpack.
    absent = [name for name in dataset.list_files() if not Path(folder, name).is_file()]
    if wrong := absent or dataset.verify_dataset_hash(folder):
        raise OSError(f"these files are missing or damaged: {listing(wrong)}")
    return {"folder": folder}


def explained(error: Exception) -> InvalidInput:
    said = without_secrets(" ".join(str(error).split()))
    if "429" in said and ("error 429" in said or "many 429" in said):
        return InvalidInput("source_rate_limited", "ClearML keeps limiting requests. Try later.")
    if type(error).__name__ == "MissingConfigError" or "error 401" in said or "error 403" in said:
        return InvalidInput("source_refused", f"ClearML refuses access. Check {KEYS}.")
    return InvalidInput(
        "download_failed", f"ClearML's client failed ({said:.200}). Check {KEYS}, and try again."
    )


def main(action: str, source: str, answer_file: str) -> None:
    subprocesses.when_orphaned(subprocesses.die_with_children)
    try:
        answer = _answer(action, ClearMLSource.model_validate_json(source))
    except Exception as error:
        ours = error if isinstance(error, InvalidInput) else explained(error)
        answer = {"code": ours.code, "detail": ours.detail}
    write_atomically(Path(answer_file), json.dumps(answer).encode())
    os._exit(0)  # The client's threads may be just what hangs.


if __name__ == "__main__":
    main(*sys.argv[1:])
