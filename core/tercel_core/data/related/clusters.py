"""The sets of samples that say little more together than one of them says alone."""

from typing import Any

from tercel_core.data.manifest import Sample
from tercel_core.data.related.ties import find_ties, leaders_of


def clusters_of(samples: list[Sample[Any]], guesses: bool) -> dict[str, str]:
    """By digest, a name for each sample's group. With `guesses`, ties join groups too."""
    links = [(s.digest, f"group {s.group}") for s in samples if s.group is not None]
    for tie in find_ties(samples) if guesses else ():
        links += [(tie.samples[0].digest, sample.digest) for sample in tie.samples]
    leaders = leaders_of(links)
    return {sample.digest: leaders.get(sample.digest, sample.digest) for sample in samples}
