"""Deals tied units as one, as far as that leaves enough to train and to validate on."""

from collections import Counter, defaultdict

from tercel_core.data.related.ties import Tie, leaders_of
from tercel_core.data.related.units import Unit, deal, shares
from tercel_core.spec.dataset import SPLITS, Split, SplitSpec

# A side starves with less than this part of its share. A smaller class may lack a side.
LEAST_OF_SHARE, SMALL_CLASS = 0.25, 20


def deal_tied(
    units: list[Unit], ties: list[Tie], spec: SplitSpec
) -> tuple[dict[str, Split], list[Tie]]:
    """Each sample's side by its digest, and the ties that had to be given up."""
    if not ties:
        return deal(units, spec), []
    kept = ties
    while True:
        sides = deal(_joined(units, kept), spec)
        if not (culprits := _too_large(units, kept, sides, spec)):
            held = set(kept)
            return sides, [tie for tie in ties if tie not in held]
        kept = [tie for tie in kept if tie not in culprits]


def _joined(units: list[Unit], ties: list[Tie]) -> list[Unit]:
    place = {sample.digest: n for n, unit in enumerate(units) for sample in unit.samples}
    links = ((place[t.samples[0].digest], place[s.digest]) for t in ties for s in t.samples)
    leaders, clusters = leaders_of(links), defaultdict(list)
    for position, leader in leaders.items():
        clusters[leader].append(units[position])
    sizes = Counter(unit.stratum for unit in units)
    joined = [Unit(u.samples, u.stratum, u.split) for n, u in enumerate(units) if n not in leaders]
    for cluster in clusters.values():
        # Remembered units stay. New ones follow the innermost, where they add no leak.
        innermost = min((u.split for u in cluster if u.split), key=SPLITS.index, default=None)
        rarest = min((unit.stratum for unit in cluster), key=lambda name: (sizes[name], name))
        for side in {unit.split or innermost for unit in cluster}:
            part = [unit for unit in cluster if (unit.split or innermost) == side]
            samples = [sample for unit in part for sample in unit.samples]
            joined.append(Unit(samples, rarest, side, len(part)))
    return joined


def _too_large(
    units: list[Unit], ties: list[Tie], sides: dict[str, Split], spec: SplitSpec
) -> set[Tie]:
    by_stratum: dict[str, Counter[Split]] = defaultdict(Counter)
    for unit in units:
        by_stratum[unit.stratum][sides[unit.samples[0].digest]] += 1
    overall = sum(by_stratum.values(), Counter[Split]())
    new = {sample.digest for unit in units if not unit.split for sample in unit.samples}
    within = defaultdict(list)
    open_ties = [tie for tie in ties if any(sample.digest in new for sample in tie.samples)]
    for tie in open_ties:
        if len(strata := {sample.stratum for sample in tie.samples}) == 1:
            within[strata.pop()].append(tie)
    starving = [(have, within[name]) for name, have in by_stratum.items()]
    for scopes in (starving, [(overall, open_ties)]):
        if found := {tie for have, among in scopes for tie in _starving(have, among, spec)}:
            return found
    return set() if overall["val"] else set(_largest(ties))


def _starving(have: Counter[Split], ties: list[Tie], spec: SplitSpec) -> list[Tie]:
    """Of the ties that are larger than validation's share, the largest, if a side starves."""
    wanted = shares(have.total(), spec)
    wanted["train"] = have.total() - sum(wanted.values())
    is_fed = all(have[side] >= LEAST_OF_SHARE * wanted[side] for side in SPLITS[:2])
    if is_fed or have.total() < SMALL_CLASS:
        return []
    return _largest([tie for tie in ties if len(tie.samples) > wanted["val"]])


def _largest(ties: list[Tie]) -> list[Tie]:
    most = max((len(tie.samples) for tie in ties), default=0)
    return [tie for tie in ties if 2 * len(tie.samples) > most]
