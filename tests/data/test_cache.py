import numpy as np

from tercel_core.context import RunContext
from tercel_core.data.cache import cached


def build(context, key, calls):
    def decode(size):
        calls.append(size)
        return np.full((size, 3), size, np.uint8), np.arange(size, dtype=np.float32)

    return cached([3, 0, 5], decode, key, context)


def test_ragged_records_come_back_and_are_decoded_once_for_each_key(tmp_path):
    context, calls = RunContext(tmp_path), []
    build(context, "a", calls)
    again = build(context, "a", calls)
    assert len(calls) == len(again) == 3
    assert again[2][0].tolist() == [[5] * 3] * 5
    assert again[0][1].tolist() == [0.0, 1.0, 2.0]
    build(context, "b", calls)
    assert len(calls) == 6


def test_a_cut_file_is_built_again(tmp_path):
    context = RunContext(tmp_path)
    build(context, "a", [])
    (file,) = context.cache_folder.glob("*.arrays")
    file.write_bytes(file.read_bytes()[:40])
    assert build(context, "a", [])[2][1][-1] == 4


def test_old_files_go_when_the_limit_is_passed(tmp_path):
    context = RunContext(tmp_path, cache_limit_bytes=1)
    first = build(context, "a", [])
    build(context, "b", [])
    assert len(list(context.cache_folder.glob("*.arrays"))) == 1
    assert first[0][0][0, 0] == 3
