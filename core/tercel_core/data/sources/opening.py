"""Finds, fetches and unpacks a data set."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from tercel_core.context import RunContext
from tercel_core.data.cache_space import CacheSpace
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.sources import clearml, hub, parquet
from tercel_core.data.sources.archives import unpack
from tercel_core.data.sources.limits import Allowance
from tercel_core.data.stamps import stamp_of, tree_stamp
from tercel_core.data.walk import File, list_files
from tercel_core.errors import InvalidInput
from tercel_core.files import fingerprint
from tercel_core.roots import locate, require_dataset
from tercel_core.spec.dataset import CAPTURED, PACKED, PARQUET, DatasetSpec
from tercel_core.spec.events import Pinned
from tercel_core.spec.results import Finding

# So few loose images beside archives or shards are a README's pictures, and not the data.
STRAY_IMAGES = 4
SETTLING_TRIES, SETTLING_SECONDS = 100, 0.03
UPLOAD_SIZE = ".packed-size"


@dataclass(frozen=True)
class Contents:
    files: Inventory
    # Set where the files are laid out by Tercel, so that their layout is not the user's format.
    format: str | None = None
    findings: tuple[Finding, ...] = ()


@dataclass
class Source:
    """A folder or a packed file on this machine. `dataset` names it in a way that cannot drift."""

    dataset: DatasetSpec
    path: Path
    context: RunContext
    roots: list[Path] | None
    # The size of the archive that `path` came out of, which bounds any archives inside it too.
    packed_bytes: int | None = None
    is_ours: bool = False
    findings: tuple[Finding, ...] = ()

    @cached_property
    def stamp(self) -> str | None:
        """It changes whenever any file does."""
        if self.is_ours:
            return self.path.name
        return tree_stamp(self.path, self.roots)

    def contents(self, needs_labels: bool = True) -> Contents:
        self.context.report("checking")
        is_folder = self.path.is_dir()
        files = (
            list_files(self.path, self.roots) if is_folder else [File(self.path, (self.path.name,))]
        )
        # Twice, as a download is often one archive that holds one for each split.
        unpacked = self._without_archives(self._without_archives(files))
        return replace(self._without_shards(unpacked, needs_labels), findings=self.findings)

    def _without_archives(self, files: list[File]) -> list[File]:
        archives = [f for f in _packed_among(files) if not f.name.lower().endswith(".parquet")]
        if not archives:
            return files
        allowed = self._allowance(archives)

        def fill(folder: Path) -> None:
            for number, archive in enumerate(archives):
                (folder / str(number)).mkdir()
                unpack(archive.path, archive.name, folder / str(number), allowed, self.context)

        folder = self._derived("archives", archives, fill)
        found = [file for file in files if file.is_document and file not in archives]
        for number, archive in enumerate(archives):
            stem = PACKED.sub("", archive.parts[-1])
            for inner in list_files(folder / str(number), [folder]):
                # Several archives are folders by their names, unless they say so themselves.
                is_named = len(archives) == 1 or inner.parts[0].lower() == stem.lower()
                above = () if len(archives) == 1 else archive.parts[:-1]
                found.append(
                    File(inner.path, (*above, *([] if is_named else [stem]), *inner.parts))
                )
        return sorted(found, key=lambda file: file.parts)

    def _without_shards(self, files: list[File], needs_labels: bool) -> Contents:
        shards = [f for f in _packed_among(files) if f.name.lower().endswith(".parquet")]
        if not (shards := [shard for shard in shards if parquet.holds_images(shard)]):
            return Contents(Inventory(files))
        spec = self.dataset
        columns = [spec.image_column, spec.label_column, needs_labels]
        fill = partial(
            parquet.lay_out,
            shards,
            spec,
            needs_labels,
            allowed=self._allowance(shards),
            context=self.context,
        )
        folder = self._derived(["parquet", columns], shards, fill)
        return Contents(Inventory(list_files(folder, [folder])), PARQUET)

    def _allowance(self, packed: list[File]) -> Allowance:
        size = self.packed_bytes or sum(file.path.stat().st_size for file in packed)
        self.packed_bytes = size
        return Allowance(size, self.context.largest_dataset_bytes)

    def _derived(self, key: object, packed: list[File], fill: Callable[[Path], object]) -> Path:
        paths = [file.path for file in packed]
        for _ in range(SETTLING_TRIES):  # One that was written this instant has no stamp yet.
            if stamp := stamp_of(paths):
                name = fingerprint([key, [file.name for file in packed], stamp])
                return CacheSpace(self.context).folder(name, fill)
            time.sleep(SETTLING_SECONDS)
        raise InvalidInput(
            "dataset_changing", f"{packed[0].name} or another is still being written. Try again."
        )


def open_source(dataset: DatasetSpec, context: RunContext, field: str = "dataset") -> Source:
    """`field` is the spec's that names the source."""
    if dataset.id:
        if context.library is None:
            raise InvalidInput("invalid_spec", f"{field}.id needs the service. Give a path.")
        stored = context.library.source_of(dataset.id)
        source = open_upload(stored, context) if stored.id else _open_named(stored, context, field)
        source.dataset = dataset
        return source
    return _open_named(dataset, context, field, announce=field == "dataset")


def pinned(dataset: DatasetSpec, context: RunContext) -> DatasetSpec:
    """A remote source with the revision that it has now."""
    if dataset.hub:
        return dataset.replace(hub=hub.pin(dataset.hub, context))
    if dataset.clearml:
        return dataset.replace(clearml=clearml.pin(dataset.clearml, context))
    return dataset


def _open_named(
    dataset: DatasetSpec, context: RunContext, field: str, announce: bool = False
) -> Source:
    if dataset.path:
        named = f"{field}.path"
        path = require_dataset(locate(dataset.path, context.data_roots, named), named)
        return Source(dataset, path, context, context.data_roots)
    context.report("downloading")
    dataset = pinned(dataset, context)
    if announce:  # Before the download, so that a resumed job reads the same revision.
        context.emit(Pinned(dataset=dataset))
    if dataset.hub:
        folder = hub.download(dataset.hub, context)
    else:
        assert dataset.clearml
        folder = clearml.download(dataset.clearml, context)
    findings = tuple(hub.findings_in(folder)) if dataset.hub else ()
    return Source(dataset, folder, context, [folder], is_ours=True, findings=findings)


def open_upload(dataset: DatasetSpec, context: RunContext) -> Source:
    library, dataset_id = context.library, str(dataset.id)
    assert library

    def fill(folder: Path) -> None:
        if dataset.format == CAPTURED:
            (folder / UPLOAD_SIZE).write_text("0")
            return
        context.report("downloading")
        library.copy_upload(dataset_id, upload := folder / ".upload")
        size = upload.stat().st_size
        (folder / UPLOAD_SIZE).write_text(str(size))
        if parquet.is_parquet(upload):
            shutil.copyfile(upload, folder / "upload.parquet")
        else:
            allowed = Allowance(size, context.largest_dataset_bytes)
            unpack(upload, "The upload", folder, allowed, context)
        upload.unlink()

    folder = CacheSpace(context).folder(f"upload-{dataset_id.rpartition('/')[2]}", fill)
    size = int((folder / UPLOAD_SIZE).read_text())
    return Source(dataset, folder, context, [folder], size, is_ours=True)


def _packed_among(files: list[File]) -> list[File]:
    packed = [file for file in files if PACKED.search(file.parts[-1]) and file.path.is_file()]
    if packed and sum(not file.is_document for file in files) > STRAY_IMAGES:
        return []
    return packed
