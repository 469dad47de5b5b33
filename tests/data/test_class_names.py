import json

import pytest

from tercel_core.data.readers.dataset_json import read_legend
from tercel_core.data.walk import list_files
from tercel_core.errors import InvalidInput


def read_as_a_name(folder, given):
    (folder / "dataset.json").write_text(json.dumps({"labels": {"1": given}}))
    return read_legend(list_files(folder, None)).names[1]


@pytest.mark.parametrize(
    ("given", "name"),
    [(" left\u00a0lung\n", "left lung"), ("肝臓", "肝臓"), ("👨\u200d🔧", "👨\u200d🔧"), (7, "7")],
)
def test_a_name_keeps_its_letters_and_loses_odd_spacing(tmp_path, given, name):
    assert read_as_a_name(tmp_path, given) == name


@pytest.mark.parametrize("given", [None, " ", "a\0b", "\x1b[32mliver", "\ud800"])
def test_what_is_no_name_is_refused(tmp_path, given):
    with pytest.raises(InvalidInput, match="no printable name"):
        read_as_a_name(tmp_path, given)
