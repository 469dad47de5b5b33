"""Images beside a `points.json`, which gives each one's point in pixels: {"a.jpg": [x, y]}."""

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

Point = tuple[FiniteFloat, FiniteFloat]
POINTS = "points.json"


def claim_points(files: list[File], dataset: DatasetSpec) -> Claim | None:
    found = [file for file in files if file.name == POINTS]
    return Claim(found) if found else None


def read_points(files: list[File], dataset: DatasetSpec, task: str) -> Manifest[Point]:
    by_name = {file.name: file for file in files}
    try:
        points = TypeAdapter(dict[str, Point]).validate_json(by_name[POINTS].path.read_bytes())
    except (KeyError, ValidationError):
        raise InvalidInput("no_annotations", f"Give each image's [x, y] in {POINTS}.") from None
    images = [file for file in files if not file.is_document]
    samples = [
        Sample(file.name, file.path, point, target_digest=str(point))
        for file in images
        if (point := points.get(file.name))
    ]
    unpaired = sorted(points.keys() ^ {file.name for file in images})
    what = "Images with no point, and points with no image, are left out"
    return Manifest("points_file", ["point"], samples).noting(
        "unpaired_files", what, unpaired, f"Correct {POINTS}."
    )


READER = Reader("points_file", "a file of points", ("keypoint",), claim_points, read_points)
