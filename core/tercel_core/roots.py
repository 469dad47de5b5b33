"""Which folders a spec may name."""

from pathlib import Path

from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import PACKED, VIDEO


def is_inside(path: Path, roots: list[Path] | None) -> bool:
    """Whether a path, with its links followed, lies in a root. None allows every path."""
    return roots is None or any(path.resolve().is_relative_to(root.resolve()) for root in roots)


def locate(path: str, roots: list[Path] | None, field: str = "dataset.path") -> Path:
    """The folder or file that a spec names. A relative path is looked for in each root."""
    try:
        candidates = [(root / path).resolve() for root in roots or [Path.cwd()]]
        allowed = [folder for folder in candidates if is_inside(folder, roots)]
        folder = next((folder for folder in allowed if folder.exists()), None)
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidInput(
            "dataset_not_found", f"{field} cannot be opened ({error}). Check the path."
        ) from None
    if not allowed:
        raise InvalidInput(
            "path_outside_data_roots",
            f"{field}: {path} is outside the data roots ({listing(roots or [])}). Move the "
            "data into one, or start the service with --data-root or TERCEL_DATA_ROOTS.",
        )
    return folder or allowed[0]


def require_dataset(folder: Path, field: str = "dataset.path") -> Path:
    is_known = PACKED.search(folder.name) or VIDEO.search(folder.name)
    if not folder.is_dir() and not (folder.is_file() and is_known):
        problem = "is no zip, tar or parquet file" if folder.exists() else "does not exist"
        raise InvalidInput(
            "dataset_not_found", f"{field}: {folder} {problem}. Name the data set's folder."
        )
    return folder
