"""Small text files that describe a data set, in whatever encoding they were saved."""

import codecs
import re
import unicodedata
from xml.etree import ElementTree

from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput

LARGEST_TEXT = 2**26
LONGEST_CLASS_NAME = 255
CLASS_LISTS = ("classes.txt", "labels.txt", ".names")


def read_text(file: File, largest: int = LARGEST_TEXT) -> str:
    try:
        if not file.path.is_file() or file.path.stat().st_size > largest:
            raise OSError(f"it is no ordinary file of up to {largest // 2**20} MB")
        content = file.path.read_bytes()
    except OSError as error:
        raise InvalidInput("unreadable_text", f"{file.name} cannot be read: {error}.") from None
    text = _decoded(content)
    if "\0" in text:
        raise InvalidInput("unreadable_text", f"{file.name} is not text. Save it as UTF-8.")
    return text


def start_of(file: File, size: int = 2**18) -> str:
    """To tell a file's format by. It is empty if the file is not text, or cannot be read."""
    try:
        if not file.path.is_file():
            return ""
        with file.path.open("rb") as opened:
            text = _decoded(opened.read(size))
    except OSError:
        return ""
    return "" if "\0" in text else text


def _decoded(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def read_xml(file: File, largest: int = LARGEST_TEXT) -> ElementTree.Element:
    """With tags in lower case and without namespaces. Raises ValueError if it is not XML."""
    text = read_text(file, largest)
    if "<!ENTITY" in text:
        raise ValueError("it declares XML entities, which are not read")
    try:
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml.*?\?>", "", text, flags=re.DOTALL))
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def class_name(given: object) -> str:
    """With plain single spaces, so that a name is the same however it was typed."""
    name = " ".join(str(given if given is not None else "").split())
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("a class has no printable name")
    if len(name) > LONGEST_CLASS_NAME:
        raise ValueError(f"a class's name is over {LONGEST_CLASS_NAME} letters long")
    return name


def listed_classes(files: list[File]) -> list[str]:
    """The names in a classes.txt or its like, one for each line."""
    lists = [file for file in files if is_class_list(file)]
    if not lists:
        return []
    file = min(lists, key=lambda file: len(file.parts))
    try:
        return [class_name(line) for line in read_text(file).splitlines() if line.strip()]
    except ValueError as error:
        raise InvalidInput(
            "unreadable_annotations", f"In {file.name}, {error}. List one name on each line."
        ) from None


def is_class_list(file: File) -> bool:
    return file.name.lower().endswith(CLASS_LISTS)
