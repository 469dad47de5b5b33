"""Unpacks zip and tar files, known by their content. Only plain files and folders come out."""

import errno
import shutil
import stat
import struct
import tarfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from tercel_core.context import RunContext
from tercel_core.data.sources.limits import Allowance, place_for, unsafe
from tercel_core.errors import Interrupted, InvalidInput, TercelError

UTF8_FLAG = 0x800
LONGEST_ZIP_END = 2**16 + 128
LISTING_BYTES_PER_FILE = 256
LONGEST_TAR_HEADER = 2**20
HEADER_TYPES = (
    tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE, tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)  # fmt: skip
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def unpack(archive: Path, name: str, folder: Path, allowed: Allowance, context: RunContext) -> None:
    def report(fraction: float) -> None:
        if context.interrupt.is_set():
            raise Interrupted
        context.report("unpacking", phase_fraction=fraction)

    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK" and file.read(1) < b"\x08"
        file.seek(0)
        try:
            (_unzip if is_zip else _untar)(file, folder, allowed, report)
        except (TercelError, Interrupted, MemoryError):
            raise
        except Exception as error:  # Two libraries and four compressors, each with its own errors.
            if isinstance(error, OSError) and error.errno in DISK_FAULTS:
                raise
            reason = error.strerror if isinstance(error, OSError) and error.strerror else error
            raise InvalidInput(
                "unreadable_archive",
                f"{name} cannot be unpacked ({' '.join(str(reason).split()):.160}). Give a whole "
                "zip, tar or parquet file with no password.",
            ) from None


def _unzip(
    file: IO[bytes], folder: Path, allowed: Allowance, report: Callable[[float], None]
) -> None:
    allowed.require(0, _announced_files(file))
    with zipfile.ZipFile(file) as archive:
        members, encoding = archive.infolist(), _legacy_encoding(archive.infolist())
        wanted = []
        for member in members:  # Check every member before anything is written.
            name = member.orig_filename
            name = name if member.flag_bits & UTF8_FLAG else name.encode("cp437").decode(encoding)
            if (place := place_for(name, folder)) and not name.endswith(("/", "\\")):
                if stat.S_ISLNK(member.external_attr >> 16):
                    raise unsafe(name, "is a link")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # Python reads the other methods without a bound on what one read gives.
                    raise ValueError("it uses another compression than Deflate")
                allowed.spend(member.file_size)  # zipfile never gives more than this.
                wanted.append((member, place))
        for done, (member, place) in enumerate(wanted):
            report(done / len(wanted))
            with archive.open(member) as content:
                _write(content, place)


def _announced_files(file: IO[bytes]) -> int:
    """From the end record, as opening an archive reads its whole listing into memory."""
    file.seek(max(0, file.seek(0, 2) - LONGEST_ZIP_END))
    end = file.read()
    at = end.rindex(b"PK\x05\x06") if b"PK\x05\x06" in end else None
    if at is None:
        raise ValueError("it is cut short")
    count, listing_bytes = struct.unpack_from("<HI", end, at + 10)
    if end[at - 76 : at].startswith(b"PK\x06\x06"):
        count, listing_bytes = struct.unpack_from("<QQ", end, at - 76 + 32)
    return int(max(count, listing_bytes // LISTING_BYTES_PER_FILE))


def _legacy_encoding(members: list[zipfile.ZipInfo]) -> str:
    """macOS writes UTF-8 without saying so, and Windows its own code page."""
    names = "/".join(m.orig_filename for m in members if not m.flag_bits & UTF8_FLAG)
    for encoding in ("utf-8", "gb2312"):
        with suppress(UnicodeDecodeError):
            names.encode("cp437").decode(encoding)
            return encoding
    return "cp437"


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: Any) -> Any:
        if self.size < 0 or (self.type in HEADER_TYPES and self.size > LONGEST_TAR_HEADER):
            raise ValueError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def _untar(
    file: IO[bytes], folder: Path, allowed: Allowance, report: Callable[[float], None]
) -> None:
    length = max(1, file.seek(0, 2))
    file.seek(0)
    try:
        archive = tarfile.open(fileobj=file, tarinfo=_BoundedHeader, encoding="utf-8")  # noqa: SIM115
    except tarfile.ReadError:
        raise ValueError("it is no archive") from None
    with archive:
        while member := archive.next():
            vars(archive)["members"].clear()
            report(file.tell() / length)
            allowed.spend(member.size)
            if (place := place_for(member.name, folder)) and not member.isdir():
                if not member.isreg():
                    raise unsafe(member.name, "is a link or a device")
                _write(archive.extractfile(member), place)
        # tarfile takes a missing or damaged header for the end, and would drop the rest unsaid.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it is cut short or damaged")
        archive.fileobj.read(LONGEST_TAR_HEADER)  # To the end, where the checksum is.


def _write(content: IO[bytes] | None, place: Path) -> None:
    assert content
    place.parent.mkdir(parents=True, exist_ok=True)
    with place.open("wb") as file:
        shutil.copyfileobj(content, file)
