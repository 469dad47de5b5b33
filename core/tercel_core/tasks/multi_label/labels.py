"""The tag list of a data set, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from tercel_core.data.check import copies_that_differ
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput, listing
from tercel_core.files import fingerprint
from tercel_core.spec.results import BACKGROUND
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.multi_label.head import Tags, flags_of
from tercel_core.tasks.scarce_classes import note_scarce_classes
from tercel_core.tasks.whole_image.label_noise import (
    FEWEST_OF_A_CLASS,
    SUSPECT_PROBABILITY,
    true_tag_probabilities,
)


def tag_counts(samples: Iterable[Sample[Tags]]) -> Counter[str]:
    return Counter(tag for sample in samples for tag in sample.target)


def with_tags(sample: Sample[Tags], tags: Iterable[str]) -> Sample[Tags]:
    target = tuple(sorted(set(tags)))
    return replace(sample, target=target, target_digest=fingerprint(target))


def keep_tags(manifest: Manifest[Tags], names: list[str], what: str) -> Manifest[Tags]:
    """Each image counts as one of its rarest tag, so that rare tags reach every split."""
    counts, kept = tag_counts(manifest.samples), set(names)
    if not any(counts[name] for name in names):
        raise InvalidInput(
            "unknown_classes",
            f"None of the data set's tags ({listing(manifest.classes)}) is one of "
            f"{listing(names)}. Tags are matched by name; rename them.",
        )
    samples = [with_tags(sample, kept.intersection(sample.target)) for sample in manifest.samples]
    samples = [
        replace(s, stratum=min(s.target, key=counts.__getitem__, default="")) for s in samples
    ]
    return replace(manifest, classes=names, samples=samples).noting(
        "classes_not_listed",
        f"{what} are left out",
        [name for name in manifest.classes if name not in kept],
        f"Tags are matched by name, to {listing(names)}.",
    )


def join_copies(manifest: Manifest[Tags]) -> Manifest[Tags]:
    """With a folder for each tag, an image that has several lies in each of their folders."""
    copies = defaultdict(list)
    for sample in manifest.samples:
        copies[sample.digest, sample.split].append(sample)
    samples = [with_tags(alike[0], tag_counts(alike)) for alike in copies.values()]
    return replace(manifest, samples=samples)


def review_tags(manifest: Manifest[Tags]) -> Manifest[Tags]:
    if manifest.of("val") and not tag_counts(manifest.of("val")):
        raise InvalidInput(
            "too_few_samples", "No validation image has a tag, so nothing can be scored. Add some."
        )
    return note_scarce_classes(manifest, tag_counts, "images").noting(
        "conflicting_labels",
        "Copies of an image have different tags",
        copies_that_differ(manifest, lambda sample: sample.target),
        "Keep one copy of each, with all its tags.",
    )


def suspects_among(
    classes: list[str], samples: list[Sample[Tags]], features: Tensor
) -> list[LabelIssue]:
    flags = torch.from_numpy(flags_of(samples, classes))
    doubts = (true_tag_probabilities(features, flags) - flags.float()).abs()
    is_learnable = torch.minimum(flags.sum(0), (~flags).sum(0)) >= FEWEST_OF_A_CLASS
    return [
        LabelIssue(
            sample=samples[at].name,
            split=samples[at].split,
            kind="wrong_tag" if flags[at, tag] else "missing_tag",
            given=classes[tag] if flags[at, tag] else BACKGROUND,
            suggested=BACKGROUND if flags[at, tag] else classes[tag],
            score=float(doubts[at, tag]),
        )
        for at, tag in ((doubts >= SUSPECT_PROBABILITY) & is_learnable).nonzero().tolist()
    ]
