"""What a file's name says of the photo, video or patient that it came from."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from tercel_core.data.manifest import Sample

GAP = "[ _.-]"
EXTENSION = "(?:jpe?g|png|bmp|webp|tiff?|heic)"
AXIS = "(?:h|v|lr|ud|tb|horizontal|vertical)"
CHANGE = (
    "(?:aug(?:mented|mentation)?|copy|mirror(?:ed)?|blur(?:red)?|nois[ey]|bright(?:ness)?"
    "|zoom(?:ed)?|crop(?:ped)?|shear(?:ed)?|rot(?:ated?|ation)?|[0-9]{1,3}deg"
    f"|(?:{AXIS}{GAP}?)?flip(?:ped)?(?:{GAP}?{AXIS})?)"
)
ROBOFLOW = re.compile(rf"(?:[_-]{EXTENSION})*\.rf\.[0-9a-z]+$")
AUGMENTOR = re.compile(rf"_original_(.+)\.{EXTENSION}_[0-9a-f-]{{36}}$")
SUFFIX = re.compile(rf"{GAP}{{1,3}}{CHANGE}(?:{GAP}?-?[0-9]{{1,4}}| \([0-9]+\))?$")
PREFIXES = [re.compile(rf"{CHANGE}{number}{GAP}") for number in (f"(?:{GAP}?[0-9]+| of)", "")]
FRAME = re.compile(
    rf"(?<![a-z])(?:frame{GAP}?|(?P<container>mp4|mov|avi|mkv|webm){GAP}(?:t-)?)[0-9]"
    rf"|(?<![a-z])(?P<video>(?:video|vid|clip|seq){GAP}?[0-9]+){GAP}(?:img{GAP}?|f)?[0-9]+$"
)
VIDEO_FOLDER = re.compile(rf".*(?<![a-z])(?:video|vid|clip|seq|sequence){GAP}?[0-9]+/")
PATIENT = re.compile(rf"(?<![a-z])(?:patient|subject|subj|sub|person|case){GAP}?[0-9]+(?![0-9a-z])")
SLICE = re.compile(rf"(?<![a-z])slice{GAP}?[0-9]")
# Most names have none of these, and need no closer look.
HINT = re.compile(
    r"\.rf\.|_original_|aug|copy|mirror|blur|nois|bright|zoom|crop|shear|rot|deg|flip|frame|mp4|mov"
    r"|avi|mkv|webm|vid|clip|seq|patient|sub|person|case|slice"
)
Related = list[Sample[Any]]


def related_by_name(samples: list[Sample[Any]]) -> dict[str, list[Related]]:
    hinted = [sample for sample in samples if HINT.search(sample.name.lower())]
    return {
        "copies": _copies(samples) if hinted else [],
        "frames": _sharing([(key, s) for s in hinted if (key := _video(s))]),
        "patient": _sharing([(key, s) for s in hinted if (key := _patient(s))]),
    }


def class_of(sample: Sample[Any]) -> str:
    return sample.target if isinstance(sample.target, str) else ""


def _copies(samples: list[Sample[Any]]) -> list[Related]:
    """Copies share their class, as photos are often numbered anew in each."""
    stems = [_parts(sample)[1] for sample in samples]
    present = set(stems)
    photos = [_photo(stem, present) if HINT.search(stem) else stem for stem in stems]
    copied = {photo for photo, stem in zip(photos, stems, strict=True) if photo != stem}
    pairs = zip(photos, samples, strict=True)
    return _sharing([((photo, class_of(s)), s) for photo, s in pairs if photo in copied])


def _photo(stem: str, present: set[str]) -> str:
    if made := AUGMENTOR.search(stem):
        return made[1]
    stem = ROBOFLOW.sub("", stem)
    # In "apple_rot_12" and "cat_aug_7", what is left names a class and not a photo.
    while (suffix := SUFFIX.search(stem)) and (
        _has_number(left := stem[: suffix.start()]) or left in present
    ):
        stem = left
    rests = (stem[prefix.end() :] for pattern in PREFIXES if (prefix := pattern.match(stem)))
    return next((rest for rest in rests if rest in present), stem)


def _video(sample: Sample[Any]) -> Hashable:
    folder, stem = _parts(sample)
    frame = FRAME.search(ROBOFLOW.sub("", stem))
    if frame and "frame" not in class_of(sample).lower():
        name = stem[: frame.end("video") if frame["video"] else frame.start()]
        # Without a number or a container, the name may be what every video's frames are called.
        return name if frame["container"] or _has_number(name) else (folder, name)
    in_folder = VIDEO_FOLDER.match(f"{folder}/")
    return (in_folder[0],) if in_folder and not _names_class(in_folder[0], sample) else None


def _patient(sample: Sample[Any]) -> Hashable:
    folder, stem = _parts(sample)
    if (in_folder := PATIENT.search(folder)) and not _names_class(in_folder[0], sample):
        return (in_folder[0],)
    if (named := PATIENT.search(stem)) and not _names_class(named[0], sample):
        return stem[: named.end()]
    scan = stem[: cut.start()] if (cut := SLICE.search(stem)) else ""
    return scan if _has_number(scan) else None


def _sharing(keyed: list[tuple[Hashable, Sample[Any]]]) -> list[Related]:
    members = defaultdict(list)
    for key, sample in keyed:
        members[key].append(sample)
    parts = (part for key, alike in members.items() for part in _told_apart(key, alike))
    return [part for part in parts if len(part) > 1]


def _told_apart(key: Hashable, alike: Related) -> Iterator[Related]:
    """One name in two folders shows that each folder is numbered on its own."""
    places = [_parts(sample) for sample in alike]
    is_a_folder = isinstance(key, tuple) and len(key) == 1
    if is_a_folder or len({stem for _, stem in places}) == len(set(places)):
        yield alike
        return
    by_folder = defaultdict(list)
    for (folder, _), sample in zip(places, alike, strict=True):
        by_folder[folder].append(sample)
    yield from by_folder.values()


def _names_class(name: str, sample: Sample[Any]) -> bool:
    """Where subjects or videos are the classes, each must be on every side."""
    return name.rstrip("/").rpartition("/")[2] in class_of(sample).lower()


def _has_number(name: str) -> bool:
    return any(map(str.isdigit, name))


def _parts(sample: Sample[Any]) -> tuple[str, str]:
    folder, _, name = sample.name.lower().rpartition("/")
    return folder, name.rpartition(".")[0] or name
