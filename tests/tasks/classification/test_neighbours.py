"""Features on disk, and the search among them."""

import pytest
import torch
from torch.nn import functional

from tercel_core.tasks.classification import feature_file, neighbours
from tercel_core.tasks.classification.label_noise import standardised


@pytest.mark.parametrize("known", [1, 2, 7, 8, 50])
def test_a_search_in_parts_finds_what_a_whole_one_does(monkeypatch, known):
    monkeypatch.setattr(neighbours, "ROWS_AT_A_TIME", 7)
    bank, queries = torch.randn(known + 5, 16, generator=torch.manual_seed(known)).split([known, 5])
    found = neighbours.nearest(queries, known, lambda part: bank[part])

    whole = functional.cosine_similarity(
        standardised(queries, bank)[:, None], standardised(bank, bank)[None], dim=2
    ).topk(min(3, known))
    assert [[at for at, _ in near] for near in found] == whole.indices.tolist()
    alike = torch.tensor([[value for _, value in near] for near in found])
    assert torch.allclose(alike, whole.values, atol=1e-5)


def test_features_come_back_exactly_until_the_file_is_full(monkeypatch, tmp_path):
    monkeypatch.setattr(feature_file, "MOST_BYTES", 3 * 5 * 4)
    features, file = torch.randn(5, 5), feature_file.FeatureFile(tmp_path)
    file.add("ab", features[:2])
    assert torch.equal(file["a"], features[0])
    file.add("bcd", features[2:])

    assert torch.equal(torch.stack([file[digest] for digest in "abc"]), features[[0, 1, 3]])
    assert "d" not in file
    assert not list(tmp_path.iterdir())
