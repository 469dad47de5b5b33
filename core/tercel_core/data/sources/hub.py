"""A Hugging Face data set, through the hub's own client. HF_TOKEN and HF_ENDPOINT apply."""

import hashlib
import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import HfApi
from huggingface_hub.errors import RevisionNotFoundError

from tercel_core.context import RunContext
from tercel_core.data.cache_space import CacheSpace
from tercel_core.data.sources.limits import Allowance, place_for
from tercel_core.data.walk import split_in
from tercel_core.errors import InvalidInput, TercelError, did_you_mean, listing
from tercel_core.files import fingerprint
from tercel_core.parallel import map_ahead
from tercel_core.spec.dataset import COMMIT, HubSource

Answer = TypeVar("Answer")
TIMEOUT_SECONDS = 30
DOWNLOADS_AT_ONCE = 4
TRIES = 3
# The hub counts requests in windows of five minutes.
LONGEST_WAIT_SECONDS = 300


def pin(source: HubSource, context: RunContext) -> HubSource:
    if COMMIT.fullmatch(source.revision or ""):
        return source
    return source.replace(revision=_ask(source, partial(_info, source, sizes=False), context).sha)


def download(source: HubSource, context: RunContext) -> Path:
    """`source` is pinned, so a cached copy needs no request to the hub."""
    name = fingerprint(["hub", os.environ.get("HF_ENDPOINT"), source.model_dump()])
    return CacheSpace(context).folder(name, partial(_fill, source, context))


def _fill(source: HubSource, context: RunContext, folder: Path) -> None:
    info = _ask(source, partial(_info, source, sizes=True), context)
    files = {file.rfilename: file for file in info.siblings or []}
    places = {
        name: place_for(to, folder) for name, to in _chosen(source, info, list(files)).items()
    }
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


def _chosen(source: HubSource, info: Any, names: list[str]) -> dict[str, str]:
    """The config's files, each with its name in our copy."""
    listed = (info.card_data.get("configs") if info.card_data else None) or []
    configs = {str(config.get("config_name", "default")): config for config in listed}
    if not configs:  # Older data sets have a folder for each config, or only one.
        folders = {name.partition("/")[0] for name in names if "/" in name}
        if source.config in (None, "default"):
            return {name: name for name in names}
        configs = {folder: {"data_dir": folder} for folder in sorted(folders)}
    marked = [
        name for name, config in configs.items() if config.get("default") or name == "default"
    ]
    only = list(configs) if len(configs) == 1 else marked
    chosen = source.config or (only[0] if only else None)
    if chosen not in configs:
        raise InvalidInput(
            "ambiguous_layout" if chosen is None else "source_not_found",
            f"{source.name} has the configs {listing(configs, 20) or 'default'}. Name one of them "
            f"in dataset.hub.config.{did_you_mean(chosen or '', configs)}",
        )
    config, found = configs[chosen], {}
    base = f"{str(config.get('data_dir') or '').strip('./')}/".lstrip("/")
    for split, pattern in _patterns(config.get("data_files") or "*"):
        pattern = base + pattern.removeprefix("./").replace("**/", "*")
        for name in (name for name in names if fnmatchcase(name, pattern)):
            # The card's word counts, and a shard's split is read from its name.
            differs = name.endswith(".parquet") and split and split != split_in(name.split("/"))
            found[name] = f"{name.removesuffix('.parquet')}.{split}.parquet" if differs else name
    return found


def _patterns(given: Any, split: str | None = None) -> list[tuple[str | None, str]]:
    if isinstance(given, dict):
        return _patterns(given.get("path"), split_in([str(given.get("split"))]))
    if isinstance(given, list):
        return [pair for entry in given for pair in _patterns(entry, split)]
    return [(split, str(given))]


def _api() -> HfApi:
    return HfApi(endpoint=os.environ.get("HF_ENDPOINT"))


def _info(source: HubSource, sizes: bool) -> Any:
    return _api().dataset_info(
        source.name, revision=source.revision, files_metadata=sizes, timeout=TIMEOUT_SECONDS
    )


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
