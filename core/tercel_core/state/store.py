"""The artifact store: checkpoints, pictures, logs and model files, each under a key."""

import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tercel_core.errors import InvalidInput, NotFound
from tercel_core.state.settings import Settings


def job_key(job_id: str) -> str:
    return f"jobs/{job_id}"


def attempt_key(job_id: str, attempt: int) -> str:
    """Each attempt has its own folder, so one that was presumed dead overwrites nothing."""
    return f"{job_key(job_id)}/attempt-{attempt}"


def log_key(job_id: str) -> str:
    return f"{job_key(job_id)}/log.txt"


class Store:
    def __init__(self, settings: Settings) -> None:
        url = settings.storage_url or str(settings.home / "store")
        if "://" in url and not url.startswith("file://"):
            raise InvalidInput(
                "invalid_setting", "TERCEL_STORAGE_URL must be a folder's path or a file:// URL."
            )
        self.root = Path(unquote(urlsplit(url).path) if "://" in url else url).resolve()

    def path(self, key: str) -> Path:
        return self.root / key

    def sizes(self, folder: str) -> dict[str, int]:
        """The files under a key, by their names within it."""
        root, sizes = self.path(folder), {}
        for path in sorted(root.rglob("[!.]*")):
            try:
                if path.is_file() and not path.is_symlink():
                    sizes[path.relative_to(root).as_posix()] = path.stat().st_size
            except FileNotFoundError:  # A running job has just replaced it.
                continue
        return sizes

    def read_from(self, folder: str, name: str) -> Path:
        """A file by a name that a user gave, which must not lead out of its folder."""
        try:
            path = (self.path(folder) / name).resolve()
            if path.is_relative_to(self.path(folder).resolve()) and path.is_file():
                return path
        except (OSError, ValueError):
            pass
        raise NotFound("artifact_not_found", f"There is no artifact {name!r}; list the job's.")

    def remove(self, folder: str) -> None:
        shutil.rmtree(self.path(folder), ignore_errors=True)
