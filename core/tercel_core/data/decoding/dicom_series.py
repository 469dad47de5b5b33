"""Which DICOM files are slices of one volume, and in what order. Their names play no part."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tercel_core.data.decoding.dicom_header import Place, frame_count, places_of, read_dataset
from tercel_core.data.decoding.signatures import Source
from tercel_core.errors import InvalidInput

# Scanners round their positions. A step may differ from the usual one by this share of it.
UNEVENNESS = 0.2
SAME_PLACE_MM = 1e-3


@dataclass(frozen=True)
class Layout:
    order: list[int]
    # The steps to the next column, row and slice, and the first voxel's position.
    geometry: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True)
class Series:
    # Indices of the files, by rising position.
    members: list[int]
    places: list[Place]
    patient: str = ""

    @property
    def is_regular(self) -> bool:
        try:
            return bool(self.places and arrange(self.places, len(self.places)))
        except InvalidInput:
            return False


def find_series(sources: Sequence[Source]) -> list[Series]:
    """Every file is in one. A scout, a radiograph or a damaged file is alone in its own."""
    alone: list[Series] = []
    stacks: dict[Hashable, list[Series]] = defaultdict(list)
    for index, source in enumerate(sources):
        try:
            header = read_dataset(source, with_pixels=False)
            place = places_of(header)[0] if frame_count(header) == 1 else None
            patient = str(header.get("PatientID") or "")
            key = (patient, str(header.get("SeriesInstanceUID")), header.Rows, header.Columns)
        except Exception:  # Reading its pixels will say what is wrong.
            place, patient = None, ""
        if place is None:
            alone.append(Series([index], [], patient))
        elif series := next((s for s in stacks[key] if place.is_parallel_to(s.places[0])), None):
            series.members.append(index)
            series.places.append(place)
        else:
            stacks[key].append(Series([index], [place], patient))
    found = alone + [_by_position(series) for alike in stacks.values() for series in alike]
    return sorted(found, key=lambda series: min(series.members))


def arrange(frames: Sequence[Place | None], files: int) -> Layout:
    places = [place for place in frames if place]
    if len(places) < len(frames):
        if files > 1:
            raise _irregular("its slices do not say where they lie", "export them with positions")
        return Layout(list(range(len(frames))))
    first = places[0]
    if len(places) == 1:
        step = first.normal * abs(first.thickness or 1)
        return Layout([0], (np.vstack([first.steps, step]), first.position))
    if not all(place.is_parallel_to(first) for place in places):
        raise _irregular("its slices are not parallel", "keep one series together")
    order = _rising(places)
    if files == 1 and order == sorted(order, reverse=True):  # A mask's pages follow the file's.
        order.reverse()
    positions = np.array([places[index].position for index in order])
    _require_even(np.diff(positions, axis=0), first.normal)
    step = (positions[-1] - positions[0]) / (len(places) - 1)
    return Layout(order, (np.vstack([first.steps, step]), positions[0]))


def _rising(places: list[Place]) -> list[int]:
    normal = places[0].normal
    return sorted(range(len(places)), key=lambda index: float(places[index].position @ normal))


def _by_position(series: Series) -> Series:
    order = _rising(series.places)
    members, places = [series.members[i] for i in order], [series.places[i] for i in order]
    return Series(members, places, series.patient)


def _require_even(steps: np.ndarray, normal: np.ndarray) -> None:
    gaps = np.abs(steps @ normal)
    if gaps.min() < SAME_PLACE_MM:
        raise _irregular(
            "several slices lie at one position", "keep one echo, phase or copy of each together"
        )
    if np.linalg.norm(steps - np.median(steps, 0), axis=1).max() > UNEVENNESS * np.median(gaps):
        raise _irregular(
            f"its slices are unevenly spaced, from {gaps.min():.3g} to {gaps.max():.3g} mm apart",
            "add those that are missing, or resample it to NIfTI",
        )


def _irregular(reason: str, remedy: str) -> InvalidInput:
    return InvalidInput("irregular_series", f"it is no volume, as {reason}; {remedy}")
