"""Which of a hub data set's files belong to a config, and to which of its splits."""

import re
from fnmatch import fnmatchcase
from typing import Any

from tercel_core.data.walk import split_in, split_named
from tercel_core.errors import InvalidInput, did_you_mean, listing
from tercel_core.spec.dataset import HubSource

# Files by the hub's name for their split. Those under "" are in none.
Files = dict[str, list[str]]
SHARD = re.compile(r"(.+?)(-[0-9]+-of-[0-9]+.*|[-_][0-9]+)?\.parquet")
USUAL_OTHERS = re.compile(r"eval(uation)?|unlabell?ed|unsupervised|extra|holdout")
ANNOTATIONS = re.compile(r"mask|label|annot|(?<![a-z])(gt|seg)")


def files_by_split(source: HubSource, card: Any, names: list[str]) -> Files:
    config = _config(source, card, names)
    base = f"{str(config.get('data_dir') or '').strip('./')}/".lstrip("/")
    found: Files = {}
    for split, given in _patterns(config.get("data_files") or "*"):
        pattern = base + given.removeprefix("./").replace("**/", "*")
        found.setdefault(split, []).extend(name for name in names if fnmatchcase(name, pattern))
    found = {split: list(dict.fromkeys(files)) for split, files in found.items() if files}
    return _by_their_names(found[""]) if list(found) == [""] else found


def _config(source: HubSource, card: Any, names: list[str]) -> dict[str, Any]:
    listed = (card.get("configs") if card else None) or []
    configs = {str(config.get("config_name", "default")): config for config in listed}
    if not configs:  # Older data sets have a folder for each config, or only one.
        folders = {name.partition("/")[0] for name in names if "/" in name}
        if source.config in (None, "default"):
            return {}
        configs = {folder: {"data_dir": folder} for folder in sorted(folders)}
    marked = [
        name for name, config in configs.items() if config.get("default") or name == "default"
    ]
    only = list(configs) if len(configs) == 1 else marked
    chosen = source.config or (only[0] if only else None)
    if chosen not in configs:
        raise InvalidInput(
            "ambiguous_layout" if chosen is None else "source_not_found",
            f"{source.name} has the configs {listing(configs, 20) or 'default'}. Name one of them "
            f"in dataset.hub.config.{did_you_mean(chosen or '', configs)}",
        )
    return dict(configs[chosen])


def _patterns(given: Any, split: str = "") -> list[tuple[str, str]]:
    if isinstance(given, dict):
        return _patterns(given.get("path"), str(given.get("split") or ""))
    if isinstance(given, list):
        return [pair for entry in given for pair in _patterns(entry, split)]
    return [(split, str(given))]


def _by_their_names(names: list[str]) -> Files:
    """Where the card names no splits, the shards or the folders beside a training split do."""
    shards = {name: _shard_split(name) for name in names if name.endswith(".parquet")}
    splits = shards if any(split_in([split]) for split in shards.values()) else {}
    splits |= _folder_splits(names)
    found: Files = {}
    for name in names:
        found.setdefault(splits.get(name, ""), []).append(name)
    return found


def _shard_split(name: str) -> str:
    *folders, file = name.split("/")
    shard = SHARD.fullmatch(file)
    parts = [*folders, shard[1] if shard else file]
    named = (part for part in parts[::-1] if split_in([part]) or USUAL_OTHERS.fullmatch(part))
    return next(named, None) or next((p for p in parts[::-1] if not p.isdecimal()), file)


def _folder_splits(names: list[str]) -> dict[str, str]:
    """A folder beside `train` is a split if it is named like one, or has the same parts."""
    paths = [name.split("/") for name in names]
    trains = (p[: n + 1] for p in paths for n in range(len(p) - 1) if split_named(p[n]) == "train")
    if not (train := min(trains, key=len, default=None)):
        return {}
    depth = len(train) - 1
    beside = [path for path in paths if path[:depth] == train[:-1] and len(path) > depth + 1]
    parts = {
        (path[depth], path[depth + 1])
        for path in beside
        if len(path) > depth + 2 or path[-1].startswith("metadata.")
    }
    alike = {folder for folder, part in parts if (train[-1], part) in parts}
    folders = {
        folder
        for folder in {path[depth] for path in beside}
        if USUAL_OTHERS.fullmatch(folder.lower())
        or (not ANNOTATIONS.search(folder.lower()) and (folder in alike or split_in([folder])))
    }
    return {"/".join(path): path[depth] for path in beside if path[depth] in folders}
