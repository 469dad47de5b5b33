"""What a comparison leaves out, and why its scores differ from the versions' own."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tercel_core.errors import listing
from tercel_core.spec.results import Finding, Notice
from tercel_core.spec.serving import Results, SampleResult

REMEDY = "To count them, evaluate both versions on the same data and compare on that."
# Scores are shown to three places.
SHOWN_DIFFERENCE = 5e-4


@dataclass(frozen=True)
class Side:
    version: int
    classes: list[str]
    # On its own validation samples, or on those of its evaluation.
    own: Results | None
    own_score: float | None


def left_out(a: Side, b: Side, compared: list[SampleResult]) -> list[Finding]:
    """Each sample that either was scored on and that the comparison lacks, by its reason."""
    counted = {row.digest for row in compared}
    reasons: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for side, other in ((a, b), (b, a)):
        theirs = {row.digest: row for row in other.own.samples} if other.own else {}
        for row in side.own.samples if side.own else []:
            if row.digest not in counted:
                reasons[_reason(row, theirs.get(row.digest), side, other)][row.digest] = row.sample
    return [
        Finding.about(code, f"Left out are {what}", list(samples.values()), remedy)
        for (code, what, remedy), samples in reasons.items()
    ]


def _reason(
    row: SampleResult, theirs: SampleResult | None, side: Side, other: Side
) -> tuple[str, str, str]:
    if row.is_seen or (theirs and theirs.is_seen):
        what = "samples that either version was trained on"
        return "left_out_trained_on", what, "They would flatter it."
    if theirs:
        what = "samples whose labels differed when the two were scored"
        return "left_out_relabelled", what, REMEDY
    held = {name for name, tally in row.tallies.items() if tally.truths or tally.value is not None}
    if held - set(other.classes):
        what = f"samples of classes that version {other.version} lacks"
        return "left_out_classes", what, f"Version {side.version}'s own score counts them."
    return "left_out_unshared", f"samples that only version {side.version} was scored on", REMEDY


def differing_classes(a: Side, b: Side) -> Iterator[Notice]:
    for side, other in ((a, b), (b, a)):
        if extra := sorted(set(side.classes) - set(other.classes)):
            detail = (
                f"Version {side.version} has classes that version {other.version} lacks: "
                f"{listing(extra)}. The comparison does not show how well it finds them."
            )
            yield Notice(code="classes_differ", detail=detail)


def differing_score(
    side: Side, score: float | None, compared: list[SampleResult]
) -> Iterator[Notice]:
    if not side.own or side.own_score is None or score is None:
        return
    then = {row.digest: row.labelled for row in side.own.samples}
    now = {row.digest: row.labelled for row in compared}
    relabelled = [digest for digest in then if now.get(digest, then[digest]) != then[digest]]
    changes = {
        "relabelled": len(relabelled),
        "left out": len(then.keys() - now.keys()),
        "added": len(now.keys() - then.keys()),
    }
    causes = ", ".join(f"{count} {change}" for change, count in changes.items() if count)
    if causes and abs(score - side.own_score) >= SHOWN_DIFFERENCE:
        detail = (
            f"Version {side.version}'s {side.own.metric} is {score:.3f} here, and was "
            f"{side.own_score:.3f} on the {len(side.own.samples)} samples that it was first "
            f"scored on. They are not the same samples and labels: {causes}."
        )
        yield Notice(code="own_score_differs", detail=detail)
