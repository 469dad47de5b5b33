"""The search among features."""

import pytest
import torch
from torch.nn import functional

from tercel_core.tasks.whole_image import neighbours
from tercel_core.tasks.whole_image.ridge import standardised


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
