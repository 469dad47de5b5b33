"""Matches a hub data set's splits, which may have any names, with train, val and test."""

from collections import Counter
from dataclasses import dataclass
from posixpath import commonpath, dirname

from tercel_core.data.sources.hub_card import Files
from tercel_core.data.walk import split_in, split_named
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import PACKED, SPLITS, HubSource, Split
from tercel_core.spec.results import Finding


@dataclass(frozen=True)
class Layout:
    # Each wanted file's name in our copy, from which the readers tell its split.
    names: dict[str, str]
    findings: list[Finding]


def lay_out(source: HubSource, files: Files) -> Layout:
    named = {split: names for split, names in files.items() if split}
    sides = _chosen(source, list(named)) if source.splits else _matched(source, list(named))
    is_one_lot = len(named) == 1 and set(sides.values()) <= {"train"}
    shared = Counter(name for names in named.values() for name in names)
    placed = {name: name for name in files.get("", [])}
    if is_one_lot and not sides:
        return Layout({name: name for name in [*placed, *shared]}, [])
    needs_moving = not is_one_lot and any(
        not _shows(name, side) and not PACKED.search(name) and shared[name] == 1
        for split, side in sides.items()
        for name in named[split]
    )
    for split in sorted(sides, key=lambda split: SPLITS.index(sides[split])):  # Held out wins.
        side, own = sides[split], [name for name in named[split] if shared[name] == 1]
        top = _top(own or named[split], split)
        # A smaller split inside this one is not part of it. A larger one, such as "all", is no bar.
        smaller = (v for k, v in named.items() if k not in sides and len(v) < len(named[split]))
        barred = set[str]().union(*smaller)
        for name in (name for name in named[split] if name not in barred):
            if name.endswith(".parquet"):
                is_told = side == split_in(name.split("/"))
                placed[name] = name if is_told else f"{name[: -len('.parquet')]}.{side}.parquet"
            elif PACKED.search(name):  # An archive's own folders would hide another name.
                placed |= {name: name} if side == "train" or _shows(name, side) else {}
            else:
                placed[name] = f"{side}/{name.removeprefix(top)}" if needs_moving else name
    return Layout(placed, _left_out(named, placed))


def _matched(source: HubSource, names: list[str]) -> dict[str, Split]:
    """Beside a plain `test`, a `test_corrupted` is another split."""
    sides: dict[str, Split] = {}
    for side in SPLITS:
        plain = [name for name in names if split_named(name) == side]
        like = [name for name in names if split_in([name]) == side]
        others = [name for name in names if side == "val" and name in ("eval", "evaluation")]
        sides |= dict.fromkeys(plain or like or others, side)
    if len(names) > 1 and not sides:
        raise InvalidInput(
            "ambiguous_layout",
            f"{source.name} has the splits {listing(names, 20)}, and none is named like train, "
            f'val or test. Choose them in dataset.hub.splits, as in {{"train": "{names[0]}"}}.',
        )
    return sides


def _chosen(source: HubSource, names: list[str]) -> dict[str, Split]:
    chosen = source.splits or {}
    if missing := [name for name in chosen.values() if name not in names]:
        raise InvalidInput(
            "source_not_found",
            f"dataset.hub.splits: {source.name} has no split {missing[0]!r}. It has "
            f"{listing(names, 20) or 'none'}.",
        )
    return {chosen[side]: side for side in SPLITS if side in chosen}


def _shows(name: str, side: Split) -> bool:
    return side in map(split_named, PACKED.sub("", name).split("/"))


def _top(names: list[str], split: str) -> str:
    """The folder that holds a split's files. Of one class, it is not that class's folder."""
    folders = commonpath([dirname(name) for name in names]).split("/")
    kept = folders[: folders.index(split) + 1] if split in folders else folders
    return f"{'/'.join(kept)}/"


def _left_out(named: Files, placed: dict[str, str]) -> list[Finding]:
    unused = {
        split: [name for name in names if name not in placed] for split, names in named.items()
    }
    if not (splits := [split for split, names in unused.items() if names]):
        return []
    what = f"Files of the hub's splits {listing(splits, 20)} are left out"
    files = list(dict.fromkeys(name for split in splits for name in unused[split]))
    remedy = "To use one as train, val or test, name it in dataset.hub.splits."
    return [Finding.about("splits_left_out", what, files, remedy)]
