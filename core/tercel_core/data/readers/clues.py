"""Finds the files that say something about the images in a format that no reader knows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from tercel_core.data.readers.columns import give_shapes
from tercel_core.data.readers.folder_names import spaced
from tercel_core.data.readers.image_index import stem_of
from tercel_core.data.readers.inventory import PICTURE_SUFFIXES, Inventory, spread
from tercel_core.data.readers.tables import SUFFIXES as TABLE_SUFFIXES
from tercel_core.data.readers.text import is_class_list, start_of
from tercel_core.data.walk import File

Kind = Literal["shapes", "labels", "notes"]
# Prose, code, archives, volumes, and what cameras, editors and GIS programs put beside images.
NEVER_LABELS = {
    ".md", ".rst", ".pdf", ".html", ".docx", ".py", ".ipynb", ".sh", ".log", ".cache", ".zip",
    ".tar", ".tgz", ".gz", ".md5", ".sha256", ".xmp", ".aae", ".mov", ".mp4", ".cr2", ".cr3",
    ".nef", ".arw", ".dng", ".raw", ".zraw", ".tfw", ".jgw", ".pgw", ".prj", ".ovr", ".nii", ".dcm",
    ".nrrd", ".nhdr", ".mha", ".mhd",
}  # fmt: skip
CLUTTER = re.compile(r"readme|licen[cs]e|citation|submission|checksum|sums\b|\.aux\.xml$")
ANNOTATION_NAME = re.compile(r"anno|label|box|ground.?truth|(?<![a-z])gt(?![a-z])|tfrecord")
NOTES_NAME = re.compile(r"(?i)meta|caption|credit|attribution")
SHEETS = (".xlsx", ".xls", ".mat", ".pkl")
SHAPE_WORDS = re.compile(
    r"(?<![a-z])(b?box(es)?|bndbox|bounding|[xy]_?(min|max|center|centre|tl)|x1|polygons?|rle|"
    r"(key)?points|vertices|vertex|coordinates|contours?|segmentation|regions|rect(angle)?s?|"
    r"encoded ?pixels|landmarks|geometry|objects|shapes|"
    r"(left|top)\W{1,3}[\d.]{1,20}\W{1,9}(top|left|width|height))(?![a-z])"
)
LABEL_WORDS = re.compile(
    r"(?<![a-z])(labels?|class(es)?|categor(y|ies)|annotations?|tags?|target|diagnosis)(?![a-z])"
)
NUMBER = r"-?\d{1,9}(?:\.\d+)?"
COORDINATES = re.compile(rf"(?<![\w.:/-]){NUMBER}(?:[ \t,;()\[\]]{{1,9}}{NUMBER}){{3}}(?![\w:/-])")
TOKEN = re.compile(r"[^\"'<>,;|\t\r\n/\\=\[\]{}]+")
# With more files of one kind than this, each is taken to be about one image.
MOST_LISTS = 40
SNIFFED_FILES = 8


@dataclass(frozen=True)
class Clue:
    files: list[File]
    kind: Kind
    # The images that the files were seen to name, and how many they seem to be about in all.
    images: set[File]
    count: int
    text: str


def find_clues(files: Inventory, claimed: frozenset[File]) -> list[Clue]:
    groups: dict[str, list[File]] = {}
    for suffix, group in files.by_suffix.items():
        if suffix not in PICTURE_SUFFIXES | NEVER_LABELS and not suffix[1:].isdecimal():
            found = [f for f in group if f not in claimed and not CLUTTER.search(f.name.lower())]
            groups[suffix] = [
                file for file in found if not is_class_list(file) or _labels_images(file)
            ]
    if not any(groups.values()):
        return []
    named: dict[str, list[File]] = defaultdict(list)
    for image in files.pictures:
        named[stem_of(image.parts[-1])].append(image)
    return [clue for group in groups.values() for clue in _clues(group, named, len(files.pictures))]


def _clues(group: list[File], named: dict[str, list[File]], total: int) -> Iterator[Clue]:
    stems = {file: stem for file in group if (stem := _image_stem(file, named))}
    others = [file for file in group if file not in stems]
    if len(others) > MOST_LISTS:
        # Files with no suffix, or an odd one, may be the images themselves.
        if stems or others[0].is_document or start_of(others[0]):
            yield _of_sidecars(group, {i for s in set(stems.values()) for i in named[s]})
        return
    if stems:
        yield _of_sidecars(list(stems), {i for s in set(stems.values()) for i in named[s]})
    yield from filter(None, (_of_list(file, named, total) for file in others))


def _image_stem(file: File, named: dict[str, list[File]]) -> str | None:
    """For a.json, a.jpg.json, a_boxes.txt and gt_a.txt, it is that of a.jpg."""
    name = file.parts[-1].lower()
    stem = stem_of(name)
    shorter = (re.sub(r"[-_ ]+[a-z]+$", "", stem), re.sub(r"^[a-z]+[-_ ]+", "", stem))
    return next((s for s in (name, stem, stem_of(stem), *shorter) if s in named), None)


def _of_sidecars(files: list[File], images: set[File]) -> Clue:
    sniffed = spread(files, SNIFFED_FILES)
    texts = [start_of(file, 2**14) for file in sniffed]
    text = "\n".join(texts)
    kind = _kind(text)
    if not text.strip():  # Binary, unless they are all empty.
        kind = "shapes" if any(map(_size, sniffed)) else "notes"
    elif files[0].suffix in (".txt", ".caption") and kind != "shapes":
        kind = "notes" if _is_prose(text) else "labels"
    elif kind == "shapes" and _is_prose(text):
        kind = "notes"
    elif files[0].suffix not in (".json", ".xml", ".yaml", ".yml") and not _is_prose(text):
        kind = "shapes"
    return Clue(files, kind, images, len(files), text)


def _of_list(file: File, named: dict[str, list[File]], total: int) -> Clue | None:
    text, is_named_so = start_of(file), bool(ANNOTATION_NAME.search(file.name.lower()))
    if not text:
        is_table = file.suffix in TABLE_SUFFIXES
        is_telling = is_named_so and not is_table and _size(file) > 0
        if not is_telling and file.suffix not in SHEETS:
            return None
        return Clue([file], "labels" if is_telling else "notes", set(), total, "")
    pieces = {piece.strip().lower() for piece in TOKEN.findall(text)}
    pieces |= {word for piece in pieces for word in piece.split()}
    # A bare number may be anything, so it names an image only with a suffix or leading zeros.
    stems = {stem_of(p) for p in pieces if f".{p.rpartition('.')[2]}" in PICTURE_SUFFIXES}
    stems |= {p for p in pieces if not p.isdecimal() or (p[0] == "0" and len(p) > 2)}
    images = {image for stem in stems & named.keys() for image in named[stem]}
    kind = _table_kind(text) if file.suffix in (".csv", ".tsv") else _kind(text)
    is_data = file.suffix not in (".yaml", ".yml", ".ini", ".cfg", ".toml", ".data", ".pbtxt")
    entries = max(text.count("\n"), text.count("{"), text.count("</"))
    is_long = is_data and 2 * entries >= min(total, 2000)
    if not images and not (is_long and (kind == "shapes" or is_named_so)):
        return None
    # The readers of tables have looked at a table's columns.
    if kind != "shapes" and (file.suffix in TABLE_SUFFIXES or NOTES_NAME.search(file.parts[-1])):
        kind = "notes"
    elif kind == "notes" and (is_named_so or _has_label_beside_name(text)):
        kind = "labels"
    count = len(images) * max(1, _size(file) // len(text)) if images else entries
    return Clue([file], kind, images, min(count, total), text)


def _table_kind(text: str) -> Kind:
    """Numbers in the first line show that it has no header."""
    first = text.lstrip().partition("\n")[0]
    has_shapes = give_shapes(re.split("[,;\t|]", first)) or COORDINATES.search(first)
    return "shapes" if has_shapes else "notes"


def _kind(text: str) -> Kind:
    words = spaced(text).lower()
    if COORDINATES.search(text) or (
        SHAPE_WORDS.search(words) and len(re.findall(r"\d+", text[: 2**14])) >= 4
    ):
        return "shapes"
    return "labels" if LABEL_WORDS.search(words) else "notes"


def _has_label_beside_name(text: str) -> bool:
    return bool(re.search(r"(?im)\.(jpe?g|png|bmp|tiff?)\"?[ \t:,]+\"?\w+\"?[ \t\r]*(,|$)", text))


def _is_prose(text: str) -> bool:
    words = text.split()
    is_long = len(words) >= 3 * len([line for line in text.splitlines() if line.strip()])
    return is_long and sum(word.strip(".,").isalpha() for word in words) > 0.7 * len(words)


def _labels_images(file: File) -> bool:
    """A labels.txt that names images is no list of classes."""
    return _has_label_beside_name(text := start_of(file)) or bool(COORDINATES.search(text))


def _size(file: File) -> int:
    return file.path.stat().st_size if file.path.is_file() else 0
