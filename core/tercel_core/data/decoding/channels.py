"""The names that say which channel of a case a file is: nnU-Net's numbers, and MRI's sequences."""

import re

SEQUENCES = {
    "flair": "flair", "t2f": "flair", "t1": "t1", "t1n": "t1", "t1w": "t1",
    "t1ce": "t1ce", "t1c": "t1ce", "t1gd": "t1ce", "t2": "t2", "t2w": "t2",
    "adc": "adc", "dwi": "dwi", "hbv": "hbv", "pd": "pd", "ct": "ct", "pet": "pet", "suv": "suv",
}  # fmt: skip
NAME = re.compile(
    r"(?P<case>.*?)(?:_(?P<number>[0-9]{4})|(?:^|[-_. ]|(?<=/))"
    rf"(?P<sequence>{'|'.join(SEQUENCES)}))"
    r"(?P<suffix>(?:\.nii)?\.[a-z0-9]+)",
    re.IGNORECASE,
)


def channel_of(name: str) -> tuple[str, str] | None:
    """The case's name, with the extension, and the channel's. Channels go in sorted order."""
    if not (match := NAME.fullmatch(name)):
        return None
    return match["case"] + match["suffix"], match["number"] or SEQUENCES[match["sequence"].lower()]
