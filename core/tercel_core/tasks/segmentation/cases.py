"""What went wrong in one mask, and the slice that shows it."""

from functools import partial
from statistics import fmean

import numpy as np

from tercel_core.data.decoding.grid import DIRECTIONS
from tercel_core.spec.results import BadCase
from tercel_core.tasks.scorer import Draw
from tercel_core.tasks.segmentation.drawing import Panels, displayable
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.viewing import fullest_slice


def describe_case(
    name: str,
    given: Prepared,
    output: Segmented,
    predicted: np.ndarray,
    classes: list[str],
    dice: dict[int, float],
) -> tuple[BadCase, int]:
    """With the position of the slice that shows it best."""
    assert given.truth is not None
    assert output.confidence is not None
    truth, failed = given.truth, min(dice, key=dice.__getitem__, default=0)
    if dice.get(failed, 1) == 1:
        both = dict.fromkeys(("truth", "prediction"), classes[failed])
        right = {"sample": name, "kind": "correct", "confidence": 1, "error": 0}
        return BadCase.model_validate(right | both), fullest_slice(truth)
    structure = truth == failed
    wrong = structure != (predicted == failed)
    index = _worst_slice(wrong, structure)
    commonest = np.bincount(truth[wrong].astype(np.uint16) * 256 + predicted[wrong]).argmax()
    was, became = divmod(int(commonest), 256)
    number = given.grid.slice_number(index) if given.grid else index
    case = BadCase(
        sample=name,
        kind="missed" if not became else "wrong_class" if was else "spurious",
        truth=classes[was],
        prediction=classes[became],
        confidence=float(output.confidence[wrong].mean()) / 255,
        error=1 - fmean(dice.values()),
        failed_class=classes[failed],
        dice={classes[i]: value for i, value in dice.items()},
        slice=number if len(truth) > 1 else None,
    )
    return case, index


def drawing_of(
    case: BadCase,
    given: Prepared,
    predicted: np.ndarray,
    classes: list[str],
    dice: dict[int, float],
    index: int,
) -> Draw:
    assert given.truth is not None
    title = case.sample
    if case.slice is not None:
        title += f", {f'{given.grid.plane} ' if given.grid else ''}slice {case.slice}"
        title += "; Dice is of the whole volume"
    panels = Panels.of(
        displayable(given.voxels.stored, given.stored_slice(index)),
        given.truth[index],
        predicted[index],
        given.grid.spacing[1:] if given.grid else (1.0, 1.0),
    )
    edges = DIRECTIONS[given.grid.plane][1:] if given.grid else ""
    return partial(panels.draw, title, classes, dice, edges)


def _worst_slice(wrong: np.ndarray, structure: np.ndarray) -> int:
    """Among the slices whose truth has the structure, unless every error lies outside them."""
    errors = np.count_nonzero(wrong, (1, 2))
    at_structure = errors * structure.any((1, 2))
    return int((at_structure if at_structure.any() else errors).argmax())
