import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tercel_core.context import RunContext
from tercel_core.data import check as checking
from tercel_core.data.cache import cached
from tercel_core.files import visible_files
from tercel_core.runs import check as reporting
from tests.support.data import noisy, paint_classes, quick_spec
from tests.support.runs import Run, same_weights

SIZES = [3, 0, 5000]


def build(context, key, calls):
    def decode(size):
        calls.append(size)
        return np.full((size, 3), size % 256, np.uint8), np.arange(size, dtype=np.float32)

    return cached(SIZES, decode, key, context)


def used(context):
    return sum(stat.st_size for stat in visible_files(context.cache_folder).values())


def test_ragged_records_come_back_and_are_decoded_once_for_each_key(tmp_path):
    context, calls = RunContext(tmp_path), []
    with ThreadPoolExecutor(4) as pool:
        *_, again = pool.map(lambda _: build(context, "a", calls), range(4))
    assert len(calls) == len(again) == 3
    assert again[0][0].tolist() == [[3] * 3] * 3
    assert again[0][1].tolist() == [0.0, 1.0, 2.0]
    build(context, "b", calls)
    assert len(calls) == 6


def test_a_cut_file_is_built_again(tmp_path):
    context = RunContext(tmp_path)
    build(context, "a", [])
    (file,) = context.cache_folder.glob("*.arrays")
    file.write_bytes(file.read_bytes()[:40])
    assert build(context, "a", [])[2][1][-1] == 4999


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_while_building_leaves_nothing_that_is_used_or_kept(tmp_path):
    def die(size):
        return os.kill(os.getpid(), signal.SIGKILL) if size == 0 else (np.zeros(size),)

    context = RunContext(tmp_path)
    for key in "ab":
        builder = multiprocessing.get_context("fork").Process(
            target=cached, args=(SIZES, die, key, context, 0)
        )
        builder.start()
        builder.join()
        assert builder.exitcode == -signal.SIGKILL
    assert build(context, "a", [])[0][1].tolist() == [0.0, 1.0, 2.0]
    assert not list(context.cache_folder.glob("*.partial"))


def test_the_limit_holds_and_only_what_is_not_in_use_makes_way(tmp_path):
    context = RunContext(tmp_path, cache_limit_bytes=50_000)
    first, second = build(context, "a", []), build(context, "b", [])
    assert (first.stored, second.stored) == (3, 2)
    assert second[2][1][-1] == 4999
    assert used(context) <= 50_000
    del first
    assert build(context, "c", []).stored == 3
    assert used(context) <= 50_000


def test_a_data_set_larger_than_the_cache_trains_to_the_same_weights(colours, tmp_path):
    spec = quick_spec(colours, train={"epochs": 2})
    whole = Run(tmp_path / "a").train(spec)
    partial = Run(tmp_path / "b", cache_limit_bytes=60_000).train(spec)
    assert "cache_too_small" in partial.warnings().keys() - whole.warnings().keys()
    assert used(partial.context) <= 60_000
    assert same_weights(partial.served_weights(), whole.served_weights())


def test_only_changed_files_are_opened_again(tmp_path, monkeypatch):
    def check():
        opened.clear()
        time.sleep(0.05)  # A file that has only just changed is never taken as known.
        return reporting.check({"dataset": {"path": str(folder)}}, RunContext(tmp_path))

    folder, opened, digest_of = paint_classes(tmp_path / "data", 4), [], checking.digest_of
    monkeypatch.setattr(checking, "digest_of", lambda path: opened.append(path) or digest_of(path))
    first = check()
    with monkeypatch.context() as patched:
        patched.delattr(reporting, "read_source")
        assert check() == first

    changed, before = folder / "red/0.png", (folder / "red/0.png").stat()
    changed.write_bytes(bytes(before.st_size))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    noisy("red", np.random.default_rng(1), (99, 7)).save(folder / "red/new.png")
    report = check()
    assert sorted(path.name for path in opened) == ["0.png", "new.png"]
    assert report.findings[0].samples == ["red/0.png"]
    assert report.sizes.smallest == [99, 7]
