"""Inputs past each limit: how soon they are refused, by a process that has little memory."""

import gzip
import io
import resource
import struct
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow
from PIL import Image

from benchmarks.common import conclude, hardware, is_small
from tercel_core.context import RunContext
from tercel_core.errors import TercelError
from tercel_core.runs.check import check
from testkit.environment import scratch
from testkit.packing import write_shard

MB = 2**20
HEADROOM = 512 * MB
LIMIT_SECONDS = 2


def zip_of_zeros(path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a", "w") as file,
    ):
        file.writelines(bytes(MB) for _ in range(300))


def zip_of_many_files(path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/1.png", "")
        archive.filelist *= 1_000_001  # One file's data under a million entries.


def zips_in_a_zip(path: Path) -> None:
    zip_of_zeros(path)
    inner = path.read_bytes()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(50):
            archive.writestr(f"{number}.zip", inner)


def tar_of_zeros(path: Path, count: int, megabytes: int, kind: bytes = tarfile.REGTYPE) -> None:
    """Joined gzip members, so that gigabytes take no time to make."""
    zeros = gzip.compress(bytes(MB))
    with path.open("wb") as file:
        for number in range(count):
            member = tarfile.TarInfo(f"a/{number}")
            member.size, member.type = megabytes * MB, kind
            file.write(gzip.compress(member.tobuf()) + zeros * megabytes)


def huge_images(path: Path) -> None:
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0)
    png = (
        file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]
    )
    for name in "ab":
        (path / name).mkdir(parents=True)
        (path / name / "1.png").write_bytes(png)


def xml_entities(path: Path) -> None:
    path.mkdir()
    Image.new("L", (8, 8)).save(path / "1.png")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    body = "<annotation><object><name>&e12;</name><bndbox/></object></annotation>"
    (path / "1.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "a">{entities}]>{body}')


def repeated_cells(path: Path) -> None:
    """A dictionary holds the cell once, so the file's own figures show nothing."""
    cells = pyarrow.chunked_array([pyarrow.array([bytes(MB // 2)])] * 2000)
    write_shard(path, {"image": cells, "label": [0, 1] * 1000})


# A file's name, what makes it, and words that the refusal must have.
CASES = {
    "zeros.zip": (zip_of_zeros, "100 times"),
    "many.zip": (zip_of_many_files, "1,000,000 files"),
    "nested.zip": (zips_in_a_zip, "100 times"),
    "one.tar.gz": (lambda path: tar_of_zeros(path, 1, 4000), "100 times"),
    "many.tar.gz": (lambda path: tar_of_zeros(path, 400, 10), "100 times"),
    "header.tar.gz": (lambda path: tar_of_zeros(path, 1, 4000, tarfile.XHDTYPE), "header"),
    "cells.parquet": (repeated_cells, "100 times"),
    "pixels": (huge_images, "100,000,000 pixels"),
    "entities": (xml_entities, "entities"),
}


def refusal(path: Path) -> tuple[str, float]:
    began = time.monotonic()
    try:
        check({"dataset": {"path": str(path)}}, RunContext(path.with_name("out")))
    except TercelError as error:
        return error.detail, time.monotonic() - began
    return "", 0


@contextmanager
def memory_capped(cap: int) -> Iterator[None]:
    """Only the soft limit, which can be lifted again: the tests go on in this process."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def main() -> None:
    small, checks = is_small(__doc__), {}
    cases = {name: case for name, case in CASES.items() if not small or name != "many.zip"}
    with scratch() as folder:
        for name, (make, _) in cases.items():
            make(folder / name)
        cap = psutil.Process().memory_info().data + HEADROOM
        for name, (_, words) in cases.items():
            with memory_capped(cap):
                detail, seconds = refusal(folder / name)
            print(f"{name}: {seconds:.2f} s. {detail}")
            checks[f"{name} is refused"] = words in detail and (small or seconds < LIMIT_SECONDS)
    print(f"On {hardware()}, with {HEADROOM // MB} MB to spare.")
    conclude(checks)


if __name__ == "__main__":
    main()
