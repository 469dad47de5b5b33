"""The file that `network.weights` names. It loads no torch, so that the API can check it."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from tercel_core.errors import InvalidInput
from tercel_core.roots import locate

FIELD, SUFFIX = "network.weights", ".safetensors"
# A zip archive, as `torch.save` writes it, and a bare pickle, as it once did.
PICKLED = (b"PK\x03\x04", b"\x80\x02\x8a", b"\x80\x02}", b"\x80\x04\x95", b"\x80\x05\x95")
CONVERT = "Save the state dict with safetensors.torch.save_file, as NAME.safetensors."


def own_weights(path: str, roots: list[Path] | None) -> Path:
    require_safetensors(file := locate_weights(path, roots))
    return file


def locate_weights(path: str, roots: list[Path] | None) -> Path:
    """A link keeps its own name, as timm would unpickle a target that has another suffix."""
    target = locate(path, roots, FIELD)
    names = (root / path for root in roots or [Path.cwd()])
    return next(name for name in names if name.resolve() == target)


def require_safetensors(file: Path) -> None:
    if not file.is_file():
        problem = "is no file" if file.exists() else "does not exist"
        raise InvalidInput("weights_not_found", f"{FIELD}: {file} {problem}. Name a {SUFFIX} file.")
    try:
        with safe_open(file, "np") as opened:
            is_bundle = "tercel" in (opened.metadata() or {})
    except OSError as error:
        raise unusable(file, f"cannot be opened ({error}). Let the service read it.") from None
    except SafetensorError as error:
        with file.open("rb") as raw:
            if raw.read(4).startswith(PICKLED):
                raise unusable(file, f"is a pickle, which could run code. {CONVERT}") from None
        problem = f"is damaged, or is no safetensors file ({error!s:.200}). Copy it again."
        raise unusable(file, problem) from None
    if is_bundle:
        raise unusable(file, "is a Tercel model. Import it, and name it as init_from.")
    if file.suffix != SUFFIX:
        raise unusable(file, f"has another suffix than {SUFFIX}. Rename it.")


def unusable(file: Path, problem: str) -> InvalidInput:
    return InvalidInput("unusable_weights", f"{FIELD}: {file} {problem}")
