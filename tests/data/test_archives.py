import io
import shutil
import stat
import tarfile
import zipfile

import pytest

from tercel_core.data.sources import limits
from testkit.packing import zipped
from tests.support.data import paint_classes
from tests.support.reading import essence, read, refusal


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    data = paint_classes(tmp_path_factory.mktemp("data") / "colours", 4)
    (data / "red").rename(data / "红色")
    (data / "blue/0.png").rename(data / "blue/a copy.PNG")
    return data


def legacy_zip(folder, target, encoding):
    """With backslashes, and names in a code page that nothing in the file states."""

    class Legacy(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.replace("/", "\\").encode(encoding), self.flag_bits

    with zipfile.ZipFile(target, "w") as archive:
        for path in folder.rglob("*.*"):
            archive.writestr(Legacy(str(path.relative_to(folder))), path.read_bytes())
    return target


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar", "mac", "utf-8", "gbk"])
def test_every_archive_reads_as_its_folder(folder, tmp_path, form):
    if form in ("utf-8", "gbk"):
        archive = legacy_zip(folder, tmp_path / "a.zip", form)
    elif form == "mac":
        archive = zipped(folder, tmp_path / "a.zip", "outer/inner/")
    else:
        archive = shutil.make_archive(tmp_path / "a", form, folder)
    assert essence(read(archive)) == essence(read(folder))


def test_accents_in_a_western_windows_zip_are_kept(tmp_path):
    data = paint_classes(tmp_path / "data", 2)
    (data / "red").rename(data / "rosé")
    assert read(legacy_zip(data, tmp_path / "a.zip", "cp437")).classes == ["blue", "green", "rosé"]


def test_an_archive_for_each_split_gives_the_splits(colours, tmp_path):
    (tmp_path / "data").mkdir()
    for split, wrapper in (("train", ""), ("val", "val/"), ("test", "")):
        zipped(colours / split, tmp_path / f"data/{split}.zip", wrapper)
    assert essence(read(tmp_path / "data")) == essence(read(colours))


def tar_of(path, **fields):
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo()
        for name, value in fields.items():
            setattr(member, name, value)
        archive.addfile(member, io.BytesIO())
    return path


@pytest.mark.parametrize(
    "name", ["../up", "a/../../up", "/up", "..\\up", "C:\\up", "a/" * 99 + "b"]
)
def test_names_that_lead_elsewhere_are_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    for packed in (tmp_path / "a.zip", tar_of(tmp_path / "a.tgz", name=name)):
        assert refusal(packed, tmp_path / "cache").code == "unsafe_archive"
    assert not list(tmp_path.rglob("up"))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, "zip"])
def test_links_and_devices_are_refused(tmp_path, kind):
    if kind == "zip":
        link = zipfile.ZipInfo("a/1.png")
        link.external_attr = stat.S_IFLNK << 16
        with zipfile.ZipFile(packed := tmp_path / "a.zip", "w") as archive:
            archive.writestr(link, "elsewhere")
    else:
        packed = tar_of(tmp_path / "a.tgz", name="a/1.png", type=kind, linkname="elsewhere")
    assert refusal(packed).code == "unsafe_archive"


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_an_archive_that_is_cut_short_is_refused_whole(folder, tmp_path, form):
    archive = tmp_path / shutil.make_archive(tmp_path / "a", form, folder)
    length = archive.stat().st_size // 2
    if form == "tar":  # Between two members, where tarfile would see a regular end.
        with tarfile.open(archive) as whole:
            length = whole.getmembers()[-2].offset
    archive.write_bytes(archive.read_bytes()[:length])
    assert refusal(archive).code == "unreadable_archive"


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_too_many_files_are_refused(folder, tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "MOST_FILES", 5)
    error = refusal(shutil.make_archive(tmp_path / "a", form, folder), tmp_path / "cache")
    assert error.code == "archive_too_large"
    assert not list(tmp_path.rglob("*.png"))
