"""A volume from one file, in whichever format."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tercel_core.data.decoding import array_files, metaimage
from tercel_core.data.decoding.beyond_pillow import has_several_frames
from tercel_core.data.decoding.detached import HEADER_SUFFIXES, data_file
from tercel_core.data.decoding.grid import Volume
from tercel_core.data.decoding.images import opened
from tercel_core.data.decoding.limits import unreadable
from tercel_core.data.decoding.signatures import Format, Source, format_of, open_binary
from tercel_core.data.walk import File
from tercel_core.errors import TercelError

ARRAY_FORMATS = ("zip", "hdf5")
ALWAYS_VOLUMES = ("nifti", "nrrd", "metaimage", *ARRAY_FORMATS)
# These are volumes if they have several frames.
SOMETIMES_VOLUMES = ("dicom", "tiff")


def is_volume(source: Source, kind: Format | None) -> bool:
    """By the header alone. What is damaged counts as an image, whose decoder will say why."""
    if kind not in SOMETIMES_VOLUMES:
        return kind in ALWAYS_VOLUMES
    with suppress(TercelError), volume_errors():
        if kind == "dicom":
            from tercel_core.data.decoding.dicom_header import frame_count, read_dataset

            return frame_count(read_dataset(source, with_pixels=False)) > 1
        with suppress(TercelError), opened(source) as image:
            return has_several_frames(source, image)
        from tercel_core.data.decoding import tiff

        return tiff.has_several_frames(source)
    return False


def has_more_frames(source: Source) -> bool:
    """Whether `read_picture` would leave frames unread. By the header alone."""
    if (kind := format_of(source)) in SOMETIMES_VOLUMES:
        return is_volume(source, kind)
    with suppress(TercelError), opened(source) as image:
        return has_several_frames(source, image)
    return False


def read_volume(source: Source, kind: Format | None, is_mask: bool = False) -> Volume:
    with volume_errors():
        match kind:
            case "dicom":
                from tercel_core.data.decoding import dicom

                return dicom.read_volume([source])
            case "tiff":
                from tercel_core.data.decoding import tiff

                return tiff.read_stack(source)
            case "nrrd":
                from tercel_core.data.decoding import nrrd_files

                return nrrd_files.read_nrrd(source)
            case "metaimage":
                return metaimage.read_metaimage(source)
        with open_binary(source) as file:
            if kind == "nifti":
                from tercel_core.data.decoding import nifti

                return nifti.read_nifti(file)
            keys = array_files.LABEL_KEYS if is_mask else array_files.IMAGE_KEYS
            return Volume(array_files.read_array(file, keys)[None])


def data_file_of(path: Path) -> Path | None:
    """The file that holds a detached header's values. Reading it will say why there is none."""
    if path.name.lower().endswith(HEADER_SUFFIXES) and (kind := format_of(path)):
        with suppress(TercelError), volume_errors():
            from tercel_core.data.decoding import nrrd_files

            name = nrrd_files.data_name(path) if kind == "nrrd" else metaimage.data_name(path)
            return data_file(path, name) if name else None
    return None


def without_data_files(files: list[File]) -> list[File]:
    """A detached header stands for its data."""
    headers = (file for file in files if file.suffix in HEADER_SUFFIXES)
    named = {data_file_of(header.path) for header in headers}
    return [file for file in files if file.path not in named] if named else files


@contextmanager
def volume_errors() -> Iterator[None]:
    try:
        yield
    except (TercelError, MemoryError):
        raise
    except KeyError as error:
        raise unreadable(f"it lacks {error}") from None
    except Exception as error:  # Each library has its own errors for damaged bytes.
        raise unreadable(error) from None
