"""A Hugging Face data set, through the hub's own client. HF_TOKEN and HF_ENDPOINT apply."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import HfApi, RepoFile
from huggingface_hub.errors import RevisionNotFoundError
from pydantic import TypeAdapter

from tercel_core.context import RunContext
from tercel_core.data.cache_space import CacheSpace
from tercel_core.data.sources.hub_card import files_by_split
from tercel_core.data.sources.hub_splits import lay_out
from tercel_core.data.sources.limits import Allowance, place_for
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.files import fingerprint
from tercel_core.parallel import map_ahead
from tercel_core.spec.dataset import COMMIT, HubSource
from tercel_core.spec.results import Finding

Answer = TypeVar("Answer")
TIMEOUT_SECONDS = 30
DOWNLOADS_AT_ONCE = 4
TRIES = 3
# The hub counts requests in windows of five minutes.
LONGEST_WAIT_SECONDS = 300
FINDINGS_FILE, FINDINGS = ".findings.json", TypeAdapter(list[Finding])


def pin(source: HubSource, context: RunContext) -> HubSource:
    if COMMIT.fullmatch(source.revision or ""):
        return source
    return source.replace(revision=_ask(source, partial(_info, source), context).sha)


def download(source: HubSource, context: RunContext) -> Path:
    """`source` is pinned, so a cached copy needs no request to the hub."""
    name = fingerprint(["hub", os.environ.get("HF_ENDPOINT"), source.model_dump()])
    return CacheSpace(context).folder(name, partial(_fill, source, context))


def findings_in(folder: Path) -> list[Finding]:
    """What was left out of this download."""
    return FINDINGS.validate_json((folder / FINDINGS_FILE).read_bytes())


def _fill(source: HubSource, context: RunContext, folder: Path) -> None:
    card = _ask(source, partial(_info, source), context).card_data
    files = _ask(source, partial(_files, source), context)
    layout = lay_out(source, files_by_split(source, card, list(files)))
    (folder / FINDINGS_FILE).write_bytes(FINDINGS.dump_json(layout.findings))
    places = {name: place_for(to, folder) for name, to in layout.names.items()}
    wanted = [name for name in places if places[name]]
    size = sum(files[name].size or 0 for name in wanted)
    Allowance(size, context.largest_dataset_bytes).require(size, len(wanted))

    def fetch(name: str) -> None:
        options: Any = {"repo_type": "dataset", "revision": source.revision}
        path = Path(_api().hf_hub_download(source.name, name, local_dir=folder / ".hub", **options))
        with path.open("rb") as file:
            is_whole = not files[name].lfs or (
                hashlib.file_digest(file, "sha256").hexdigest() == files[name].lfs.sha256
            )
        if not is_whole:
            path.unlink()
            raise OSError(f"{name} does not match its checksum")
        place = places[name]
        assert place
        place.parent.mkdir(parents=True, exist_ok=True)
        path.replace(place)

    done = map_ahead(lambda n: _ask(source, partial(fetch, n), context), wanted, DOWNLOADS_AT_ONCE)
    for _ in context.track("downloading", done, len(wanted)):
        pass


def _api() -> HfApi:
    return HfApi(endpoint=os.environ.get("HF_ENDPOINT"))


def _info(source: HubSource) -> Any:
    return _api().dataset_info(source.name, revision=source.revision, timeout=TIMEOUT_SECONDS)


def _files(source: HubSource) -> dict[str, Any]:
    """The list in `dataset_info` can be cut short, and this one comes in pages."""
    tree = _api().list_repo_tree(
        source.name, recursive=True, revision=source.revision, repo_type="dataset"
    )
    return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}


def _ask(source: HubSource, request: Callable[[], Answer], context: RunContext) -> Answer:
    for tries_left in reversed(range(TRIES)):
        try:
            return request()
        except Exception as error:  # The client has an error type for each way to fail.
            if isinstance(error, OSError) and error.errno and error.filename:
                raise  # Our own disk's.
            response = getattr(error, "response", None) or getattr(
                error.__cause__, "response", None
            )
            status = getattr(response, "status_code", None)
            if status in (400, 401, 403, 404) or not tries_left:
                raise _explained(source, error, status) from None
            asked = re.search("[0-9]+", _retry_header(response)) if status == 429 else None
            context.interrupt.wait(min(int(asked[0]), LONGEST_WAIT_SECONDS) if asked else 1)
    raise AssertionError("the last try returns or raises")


def _retry_header(response: Any) -> str:
    return str(
        response.headers.get("retry-after")
        or response.headers.get("ratelimit", "").rpartition("t=")[2]
    )


def _explained(source: HubSource, error: Exception, status: int | None) -> TercelError:
    token = "HF_TOKEN in the worker's environment"
    is_unknown = type(error).__name__ == "RepositoryNotFoundError"
    if isinstance(error, RevisionNotFoundError):
        detail = f"has no revision {source.revision!r}. Check dataset.hub.revision"
    elif is_unknown or status in (400, 404):
        detail = f"is not on the hub, or is private. Check dataset.hub, and {token}"
    elif status in (401, 403):
        return InvalidInput(
            "source_refused",
            f"The hub refuses access to {source.name}. Check {token}, and that its owner has "
            "accepted the data set's terms.",
        )
    elif status == 429:
        return InvalidInput(
            "source_rate_limited",
            f"The hub keeps limiting requests for {source.name}. Try later, or set {token}.",
        )
    else:
        return InvalidInput(
            "download_failed",
            f"{source.name} could not be downloaded ({status or type(error).__name__}). Check the "
            "worker's network and disk, and try again.",
        )
    return InvalidInput("source_not_found", f"{source.name} {detail}.")
