"""Says which samples a split keeps together, and which related ones it parts."""

from collections import defaultdict
from typing import Any

from tercel_core.data.manifest import Sample
from tercel_core.data.related.ties import Tie
from tercel_core.errors import listing
from tercel_core.spec.dataset import SPLITS
from tercel_core.spec.results import Finding

REASONS = {
    "copies": "named as copies of one photo",
    "frames": "named as frames of one video",
    "patient": "of one patient or subject",
    "looks": "that look nearly the same",
}
SWITCH = "If they are unrelated, set dataset.split.auto_group to false"


def of_generated(
    ties: list[Tie],
    heeded: list[Tie],
    too_large: list[Tie],
    samples: list[Sample[Any]],
    lacks_test: bool,
) -> list[Finding]:
    """`samples` have their sides. `heeded` are the ties that the split tried to keep."""
    sides, spread = {s.name: s.split for s in samples} if ties else {}, set(_names(too_large))
    whole = [tie for tie in heeded if len({sides[sample.name] for sample in tie.samples}) == 1]
    others = [tie for tie in ties if not all(sample.name in spread for sample in tie.samples)]
    return [
        *_kept_together(whole, lacks_test),
        *_given_up(too_large),
        *parted(others, samples, is_generated=True),
    ]


def _kept_together(ties: list[Tie], lacks_test: bool) -> list[Finding]:
    if not ties:
        return []
    what = f"Related samples stay on one side of the split: {_described(ties)}. In all"
    remedy = f"{SWITCH}, or name the right groups in dataset.group_by."
    if lacks_test:
        remedy = f"There are too few groups for a test split. {remedy}"
    finding = Finding.about("grouped_samples", what, _names(ties), remedy, _reasons(ties))
    return [finding if lacks_test else finding.model_copy(update={"severity": "info"})]


def _given_up(ties: list[Tie]) -> list[Finding]:
    if not ties:
        return []
    what = (
        f"Some groups are too large to stay on one side of the split: {_described(ties)}. They "
        "are spread over the sides, which flatters the scores. In all"
    )
    remedy = f"Add samples from other sources, or give split folders. {SWITCH}."
    return [Finding.about("groups_too_large", what, _names(ties), remedy, _reasons(ties))]


def parted(ties: list[Tie], samples: list[Sample[Any]], is_generated: bool) -> list[Finding]:
    """Counts the samples that are held out from a relative."""
    sides = {sample.name: sample.split for sample in samples} if ties else {}
    leaking, held_out, relatives = [], dict[str, str](), dict[str, str]()
    for tie in ties:
        innermost = min((sides[sample.name] or "train" for sample in tie.samples), key=SPLITS.index)
        if outer := [s.name for s in tie.samples if (sides[s.name] or "train") != innermost]:
            leaking.append(tie)
            held_out |= dict.fromkeys(outer, f"One of several samples {REASONS[tie.reason]}")
            inner = next(s.name for s in tie.samples if (sides[s.name] or "train") == innermost)
            relatives |= dict.fromkeys(outer, inner)
    if not leaking:
        return []
    what = (
        f"Related samples are in more than one split, which flatters the scores: "
        f"{_described(leaking)}. Held out from a relative"
    )
    remedy = "Move each group into one split."
    if is_generated:
        remedy += " Where an earlier job settled the split, change dataset.split.seed."
    remedy = f"{remedy} {SWITCH}."
    return [
        Finding.about("related_across_splits", what, list(held_out), remedy, held_out, relatives)
    ]


def _described(ties: list[Tie]) -> str:
    by_reason = defaultdict(list)
    for tie in ties:
        by_reason[tie.reason].append(tie)
    return "; ".join(
        f"{len(alike)} {'group' if len(alike) == 1 else 'groups'} {REASONS[reason]}, such as "
        f"{listing(sample.name for sample in alike[0].samples[:2])}"
        for reason, alike in by_reason.items()
    )


def _reasons(ties: list[Tie]) -> dict[str, str]:
    described = (
        (
            tie,
            f"One of {len(tie.samples)} samples {REASONS[tie.reason]}, from {tie.samples[0].name}",
        )
        for tie in ties
    )
    return {sample.name: reason for tie, reason in described for sample in tie.samples}


def _names(ties: list[Tie]) -> list[str]:
    return list(dict.fromkeys(sample.name for tie in ties for sample in tie.samples))
