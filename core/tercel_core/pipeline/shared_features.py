"""Shares a frozen backbone's passes out among the ranks, whose caches all get every feature."""

from tercel_core.context import Reporter
from tercel_core.engine.process_group import ProcessGroup
from tercel_core.engine.workload import FeaturePass


def share_passes(passes: list[FeaturePass], group: ProcessGroup, context: Reporter) -> None:
    lacking = [n for n, each in enumerate(passes) if not all(k in s for s, k in each.entries)]
    due = [passes[number] for number in sorted(set().union(*group.gather(lacking)))]
    rounds = [due[start : start + group.size] for start in range(0, len(due), group.size)]
    for together in context.track("caching", rounds, len(rounds)) if rounds else ():
        made = []
        for own in together[group.rank : group.rank + 1]:
            own.compute()
            made = [store.get(name) for store, name in own.entries]
        for each, arrays in zip(together, group.gather(made), strict=False):
            for (store, name), array in zip(each.entries, arrays, strict=True):
                if array is not None and name not in store:  # None, where a cache is full.
                    store.put(name, array)
