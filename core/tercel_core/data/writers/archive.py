"""The zip that a writer fills, with names that every system can unpack."""

import re
import shutil
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from PIL import ExifTags

from tercel_core.context import Reporter
from tercel_core.data.decoding.images import opened, turned_upright
from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.data.walk import is_litter
from tercel_core.errors import TercelError

LONGEST_NAME_BYTES = 200
UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
DEVICES = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?", re.IGNORECASE)
SUFFIX = re.compile(r"(\.nii)?\.\w{1,5}$", re.IGNORECASE | re.ASCII)
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class Archive:
    def __init__(self, zipped: ZipFile, context: Reporter) -> None:
        self._zipped, self._context = zipped, context
        self._taken: Counter[tuple[str, str]] = Counter()

    def each(self, manifest: Manifest[Target]) -> Iterator[Sample[Target]]:
        return self._context.track("exporting", manifest.samples, len(manifest.samples))

    def free_name(self, folder: str, wanted: str) -> str:
        """One that the folder has not given out yet, in any letter case."""
        name = UNSAFE.sub("_", wanted.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore"))
        name = f"_{name}" if not name or is_litter(name) or DEVICES.fullmatch(name) else name
        while True:
            key = (folder, unicodedata.normalize("NFKC", name).casefold())
            self._taken[key] += 1
            if self._taken[key] == 1:
                return name
            name = f"{name}-{self._taken[key]}"

    def stem_for(self, sample: str, folder: str) -> str:
        """Unique without a suffix, as labels are paired with their images by that."""
        return self.free_name(folder, SUFFIX.sub("", sample.rpartition("/")[2]))

    def create(self, name: str, origin: str = "", is_text: bool = False) -> IO[bytes]:
        entry = ZipInfo(name, time.localtime()[:6])
        entry.compress_type = ZIP_DEFLATED if is_text else ZIP_STORED
        entry.comment, entry.external_attr = origin.encode()[:1000], 0o644 << 16
        return self._zipped.open(entry, "w", force_zip64=True)

    def write(self, name: str, text: str) -> None:
        with self.create(name, is_text=True) as file:
            file.write(text.encode())

    def copy(self, path: Path, stem: str, origin: str) -> str:
        """Returns the name, with the suffix that it has in `origin`."""
        suffix = SUFFIX.search(origin) or SUFFIX.search(path.name)
        name = stem + (suffix[0] if suffix else "")
        with path.open("rb") as source, self.create(name, origin) as file:
            shutil.copyfileobj(source, file)
        return name

    def copy_upright(self, path: Path, stem: str, origin: str) -> str:
        """Many tools ignore an EXIF rotation, so such an image is turned, and saved losslessly."""
        try:
            with opened(path) as image:
                is_turned = image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
                upright = turned_upright(image) if is_turned else None
        except TercelError:  # The check has read it, so it is in a format that has no EXIF.
            upright = None
        if upright is None:
            return self.copy(path, stem, origin)
        is_png = upright.mode in PNG_MODES
        upright.save(saved := BytesIO(), "PNG" if is_png else "TIFF", compress_level=1)
        with self.create(name := stem + (".png" if is_png else ".tif"), origin) as file:
            file.write(saved.getbuffer())
        return name
