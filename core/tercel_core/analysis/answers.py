"""What any task's answer comes to. Each is known by its fields, as /predict gives them."""

from statistics import fmean
from typing import Any, NamedTuple

Answer = dict[str, Any]
FAULTY = "faulty"


class Gist(NamedTuple):
    # The class that the answer is mostly about. None if it found nothing, or has no classes.
    main_class: str | None = None
    # From 0 to 1. An answer without scores has none.
    doubt: float = 0.0
    # How much was found: objects, tags, a share of the pixels, or the number itself.
    amount: float = 0.0


def gist_of(answer: Answer) -> Gist:
    match answer:
        case {"top": [first, *others]}:
            runner_up = others[0]["score"] if others else 0
            return Gist(first["label"], 1 - first["score"] + runner_up)
        case {"labels": tags, "scores": scores}:
            doubt = max((1 - 2 * abs(score - 0.5) for score in scores.values()), default=0)
            return Gist(tags[0]["label"] if tags else None, doubt, len(tags))
        case {"boxes": objects} | {"instances": objects}:
            if not objects:
                return Gist()
            return Gist(objects[0]["label"], 1 - fmean(o["score"] for o in objects), len(objects))
        case {"areas": areas, "classes": [background, *_]}:
            found = {name: area for name, area in areas.items() if area and name != background}
            largest = max(found, key=found.__getitem__, default=None)
            return Gist(largest, amount=sum(found.values()) / max(1, sum(areas.values())))
        case {"anomalous": is_faulty, "score": score, "threshold": threshold}:
            ratio = score / threshold if threshold > 0 else 0
            return Gist(FAULTY if is_faulty else None, max(0, 1 - 4 * abs(ratio - 1)), score)
        case {"value": float(value)}:
            return Gist(amount=value)
    return Gist()
