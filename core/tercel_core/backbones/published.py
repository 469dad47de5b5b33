"""Finds and fetches published weights. It loads no torch, so that the command can use it."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError

from tercel_core.errors import InvalidInput
from tercel_core.files import atomic_path

# The backbones that Tercel chooses by itself. All their weights allow commercial use.
DEFAULT_BACKBONE = "resnet18.a1_in1k"
DINO_SMALL, DINO_BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
CONVNEXT = "convnext_tiny.fb_in22k"
# Not timm's, but a whole detector that a spec may name as its backbone.
DETR, DETR_REPOSITORY = "detr-resnet-50", "facebook/detr-resnet-50"
DEFAULT_WEIGHTS = [DEFAULT_BACKBONE, DINO_SMALL, CONVNEXT]
GPU_WEIGHTS = [DINO_BASE]

HUB_FILE = "model.safetensors"
# For so long, a hub that gave no answer is not asked again, so that each backbone does not wait.
UNREACHABLE_SECONDS = 600
_unreachable_until: dict[str, float] = {}


def weights_folder(given: Path | None = None) -> Path | None:
    named = os.environ.get("TERCEL_WEIGHTS_DIR")
    return given or (Path(named).expanduser() if named else None)


def default_weights(with_gpu: bool) -> list[str]:
    return DEFAULT_WEIGHTS + GPU_WEIGHTS * with_gpu


def default_repository(backbone: str) -> str:
    """As timm records it for each of the default weights."""
    return f"timm/{backbone}"


def local_weights(backbone: str, repository: str | None, folder: Path | None) -> Path | None:
    """In the operator's folder, or else in the hub's cache."""
    if found := _in_folder(backbone, repository, weights_folder(folder)):
        return found
    if repository:
        with suppress(OSError, ValueError):  # It is not there, or the cache cannot be read.
            return Path(hf_hub_download(repository, HUB_FILE, local_files_only=True))
    return None


def download(repository: str) -> Path:
    """Into the hub's cache."""
    try:
        _require_hub(repository)
        return Path(hf_hub_download(repository, HUB_FILE))
    except Exception as error:  # The hub's client has an error type for each way to fail.
        raise InvalidInput(
            "weights_unavailable",
            f"the download of {repository} failed with {type(error).__name__}",
        ) from None


def fetch_default(backbone: str, folder: Path | None) -> Path:
    """Into this folder, or else into the hub's cache. What is there already is kept."""
    repository = default_repository(backbone)
    if found := _in_folder(backbone, repository, folder):
        return found
    source = local_weights(backbone, repository, folder) or download(repository)
    if folder is None:
        return source
    with atomic_path(target := folder / f"{backbone}.safetensors") as temporary:
        shutil.copyfile(source, temporary)
    return target


def _in_folder(backbone: str, repository: str | None, folder: Path | None) -> Path | None:
    names = [backbone, repository.rpartition("/")[2]] if repository else [backbone]
    files = (file for name in names for file in (f"{name}.safetensors", f"{name}/{HUB_FILE}"))
    paths = (folder / file for file in files) if folder else ()
    return next((path for path in paths if path.is_file()), None)


def _require_hub(repository: str) -> None:
    """Asks once. A download would try an absent hub six times, for up to a minute each."""
    if constants.HF_HUB_OFFLINE:  # The download then fails at once.
        return
    if time.monotonic() < _unreachable_until.get(constants.ENDPOINT, 0):
        raise ConnectionError
    try:
        url = hf_hub_url(repository, HUB_FILE, endpoint=constants.ENDPOINT)
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        if not (isinstance(error, HfHubHTTPError) and error.response.status_code < 500):
            _unreachable_until[constants.ENDPOINT] = time.monotonic() + UNREACHABLE_SECONDS
            raise
