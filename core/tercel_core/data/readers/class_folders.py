"""One folder for each class, with or without split folders above them."""

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.walk import File, natural_order, split_named
from tercel_core.errors import InvalidInput

EXPECTED = (
    "Put each class's images in a folder named after it, as in leaves/healthy/1.jpg, or list their "
    "classes in a table, which dataset.table can name. If there are masks or boxes, set task."
)


def read_class_folders(files: list[File]) -> Manifest[str]:
    images = [file for file in files if not file.is_document]
    if not images:
        raise InvalidInput("empty_dataset", f"The folder holds no images. {EXPECTED}")
    top = _wrapping_depth(images)
    has_splits = any(_is_in_split_folder(file, top) for file in images)
    class_depth = top + has_splits
    samples, unlabelled = [], []
    for file in images:
        if len(file.parts) < class_depth + 2 or (has_splits and not _is_in_split_folder(file, top)):
            unlabelled.append(file.name)
        else:
            label = file.parts[class_depth]
            split = split_named(file.parts[top]) if has_splits else None
            samples.append(Sample(file.name, file.path, label, split, stratum=label))
    if not samples:
        raise InvalidInput(
            "no_classes",
            f"The images, such as {images[0].name}, are in no class folder. {EXPECTED}",
        )
    classes = sorted({sample.target for sample in samples}, key=natural_order)
    return Manifest("class_folders", classes, samples).noting(
        "unlabelled_files",
        "Files outside the class folders are left out",
        unlabelled,
        "Move each into its class's folder.",
    )


def _wrapping_depth(images: list[File]) -> int:
    """How many folders merely wrap the data set, as unpacking an archive leaves them."""
    depth = 0
    while True:
        nested = [file for file in images if len(file.parts) > depth + 1]
        folders = {file.parts[depth] for file in nested}
        if len(folders) != 1 or split_named(folders.pop()):
            return depth
        if not any(len(file.parts) > depth + 2 for file in nested):
            return depth
        depth += 1


def _is_in_split_folder(file: File, depth: int) -> bool:
    # A folder named "train" that holds images directly is a class of vehicles, or unlabelled.
    return len(file.parts) > depth + 2 and split_named(file.parts[depth]) is not None
