"""What the names of folders say: a split, a part of a data set, or nothing of the kind."""

import re
from functools import lru_cache

from tercel_core.data.walk import SPLIT_NAMES
from tercel_core.spec.dataset import Split

MASK_WORDS = {
    "mask", "masks", "label", "labels", "seg", "segs", "segmentation", "segmentations",
    "segmentationclass", "gt", "groundtruth", "annotation", "annotations", "ann", "trimaps",
}  # fmt: skip
IMAGE_WORDS = {
    "image", "images", "img", "imgs", "imaging", "jpegimages", "volume", "volumes", "scan", "scans",
    "photo", "photos", "frames", "raw", "input", "inputs", "dir",
}  # fmt: skip
# One folder that is named by these alone is reason to doubt that the folders are classes.
NEVER_CLASSES = {
    "images", "img", "imgs", "jpegimages", "annotation", "annotations", "ann", "gt", "groundtruth",
    "segmentation", "segmentations", "trimaps", "val", "valid", "validation", "test", "testing",
    "training", "trainval", "eval", "evaluation", "holdout", "unlabelled", "unlabeled", "unsorted",
    "pred", "predict", "predictions", "inference", "thumbnails", "dataset", "datasets", "data",
    "docs", "assets", "runs",
}  # fmt: skip
# These can be classes, but not all of a data set's.
PART_WORDS = {
    *MASK_WORDS, *IMAGE_WORDS, *SPLIT_NAMES, *NEVER_CLASSES,
    "set", "sets", "folder", "files", "split", "subset", "part", "batch", "fold", "chunk", "shard",
    "task", "job", "export", "default", "obj", "seq", "sequence", "video", "clip", "scene", "case",
    "patient", "session", "cam", "tr", "ts", "png", "jpg", "jpeg", "tif", "bit", "v", "rgb",
    "depth", "output", "outputs", "target", "targets", "source", "lr", "hr", "original", "all",
    "originals", "augmented", "resized", "processed", "pictures", "pics", "extra", "query",
    "gallery",
}  # fmt: skip
# These say nothing alone, and are a part's name beside one of the words above, as in "gtFine".
QUALIFIERS = {"fine", "coarse", "left", "right", "class", "object", "new", "final", "a", "b"}
# How the words for splits begin, in compounds and in some other languages.
SPLIT_STEMS: dict[Split, tuple[str, ...]] = {
    "train": ("train", "entrena", "entraîn", "entrain", "trein", "apprentissage", "训练"),
    "val": ("valid", "验证"),
    "test": ("test", "prueba", "测试"),
}


def words_of(name: str) -> list[str]:
    return re.findall(r"[0-9]+|[^\W0-9_]+", name.lower())


def spaced(name: str) -> str:
    """With a space wherever camel case begins a word, as in "PNG Images"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)


@lru_cache(maxsize=4096)
def part_words(folder: str) -> frozenset[str]:
    """The folder's words if they all name a split or a part of a data set, or else none."""
    name = re.sub("(?i)ground[-_ ]?truths?", "groundtruth", folder)
    name = re.sub("(?i)^(train|training|test|val|valid)(set|data|images|imgs)", r"\1 \2", name)
    words = {word for word in words_of(spaced(name)) if not word.isdecimal()}
    return frozenset(words if words & PART_WORDS and words <= PART_WORDS | QUALIFIERS else ())


@lru_cache(maxsize=4096)
def split_of(folder: str) -> Split | None:
    """The split that a folder such as "seg_train" or "TestImages" holds."""
    splits = {SPLIT_NAMES[word] for word in part_words(folder) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def unlike_classes(names: list[str]) -> list[str]:
    """The names that speak against these folders being classes."""
    if all(part_words(name) == {"label"} for name in names):  # As in "label_0".
        return []
    if all(map(part_words, names)) or splits_among(set(names)):
        return names
    return [name for name in names if part_words(name) & NEVER_CLASSES]


def splits_among(names: set[str]) -> dict[str, Split]:
    """The splits of folders that stand side by side, as "leaves_train" and "leaves_test" do."""
    words = {name: words_of(spaced(name)) for name in names}
    splits = {n: split for n in names for word in words[n] if (split := _split_word(word))}
    return splits if len(set(splits.values())) > 1 and 2 * len(splits) >= len(names) else {}


def _split_word(word: str) -> Split | None:
    begun = (split for split, stems in SPLIT_STEMS.items() if word.startswith(stems))
    return SPLIT_NAMES.get(word) or next(begun, None)
