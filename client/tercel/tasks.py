"""Words and numbers for a job's results, by what the service lists about its task."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from tercel.client import Client
from tercel.connection import ApiError
from tercel.shapes import BadCase, Json, Task


def task_of(client: Client, name: str | None) -> Task | None:
    """None if the service does not list it, as when its package has been removed."""
    with suppress(ApiError):
        return _listing(client).get(name)
    return None


def headline_scores(task: Task | None, scores: Json) -> dict[str, float]:
    """The task's metrics, the main one first, without counts and tables."""
    names = [*task["metrics"], "loss"] if task else scores
    return {name: scores[name] for name in names if isinstance(scores.get(name), float)}


def caption(task: Task | None, case: BadCase) -> str:
    mistake = f"{case['truth']} taken for {case['prediction']}"
    match task and task["target"]:
        case "tags":
            return f"{mistake} ({case['confidence']:.0%})"
        case "tag_sets" if case["errors"]:
            return ", ".join(f"{e['kind']} {e['truth'] or e['prediction']}" for e in case["errors"])
        case "numbers":
            return f"{case['prediction']} for {case['truth']}"
        case "heat_maps":
            return f"{case['kind'].replace('_', ' ')}: {mistake}"
        case "boxes" | "instances" if case["errors"]:
            return tally(error["kind"].replace("_", " ") for error in case["errors"])
        case "masks" if case["dice"] and case["failed_class"]:
            return f"Dice {case['dice'][case['failed_class']]:.2f} for {case['failed_class']}"
    return f"{case['kind'].replace('_', ' ')}: {mistake} (error {case['error']:.3g})"


def tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())


@cache
def _listing(client: Client) -> dict[str | None, Task]:
    return {task["name"]: task for task in client.tasks()["items"]}
