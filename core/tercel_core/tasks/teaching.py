"""What a teacher must bring, whatever the task."""

from collections.abc import Sized

from tercel_core.errors import InvalidInput, listing
from tercel_core.tasks.model import AnyModel


def require_classes(teacher: AnyModel, classes: list[str]) -> None:
    if lacking := [name for name in classes if name not in teacher.classes]:
        raise InvalidInput(
            "incompatible_model",
            f"teacher: it does not know {listing(lacking)}. Name one that has every class.",
        )


def require_lessons(teacher: AnyModel, classes: list[str], unlabelled: Sized) -> None:
    """For a task whose teacher only labels further images."""
    require_classes(teacher, classes)
    if not unlabelled:
        raise InvalidInput(
            "invalid_spec",
            f"teacher: for {teacher.task} it labels further images, and there are none. Give "
            "unlabelled, or drop it.",
        )
