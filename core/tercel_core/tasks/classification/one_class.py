"""A folder that holds one class's images and is named after it, which a model can be scored on."""

from collections.abc import Callable

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput


def or_one_class(
    read: Callable[[], Manifest[str]], files: list[File], classes: list[str]
) -> Manifest[str]:
    """What `read` gives; if it finds no labels, the images under their folder's name."""
    try:
        return read()
    except InvalidInput as error:
        images = [file for file in files if not file.is_document]
        name = images[0].path.parent.name if images else None
        is_flat = all(len(file.parts) == 1 for file in images)
        if error.code != "no_classes" or not is_flat or name is None or name not in classes:
            raise
    samples = [Sample(file.name, file.path, name, stratum=name) for file in images]
    return Manifest("class_folders", [name], samples)
