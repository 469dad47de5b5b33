"""Small text files that describe a data set, in whatever encoding they were saved."""

import codecs
import unicodedata

from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput

LARGEST_TEXT = 2**26
LONGEST_CLASS_NAME = 255


def read_text(file: File, largest: int = LARGEST_TEXT) -> str:
    try:
        if not file.path.is_file() or file.path.stat().st_size > largest:
            raise OSError(f"it is no ordinary file of up to {largest // 2**20} MB")
        content = file.path.read_bytes()
    except OSError as error:
        raise InvalidInput("unreadable_text", f"{file.name} cannot be read: {error}.") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InvalidInput("unreadable_text", f"{file.name} is not text. Save it as UTF-8.")
    return text


def class_name(given: object) -> str:
    """With plain single spaces, so that a name is the same however it was typed."""
    name = " ".join(str(given if given is not None else "").split())
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("a class has no printable name")
    if len(name) > LONGEST_CLASS_NAME:
        raise ValueError(f"a class's name is over {LONGEST_CLASS_NAME} letters long")
    return name
