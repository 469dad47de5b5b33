import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercel_core.analysis.review_file import VERSION, CaseFilter, ReviewFile
from tercel_core.errors import NotFound, RunFailed
from tercel_core.spec.results import BadCase, BoxError

NAMES = st.sampled_from(["a", "b", "' OR 1=1 --"])


def case(number, truth, prediction, **more):
    kind = "correct" if truth == prediction else "wrong_class"
    fields = {"truth": truth, "prediction": prediction, "confidence": number % 10 / 10, "error": 1}
    return BadCase(sample=str(number), **{"kind": kind, **fields, **more})


@given(
    st.lists(st.tuples(NAMES, NAMES), max_size=30),
    st.builds(
        CaseFilter,
        truth=st.none() | NAMES,
        label=st.none() | NAMES,
        min_confidence=st.none() | st.just(0.5),
        include_correct=st.booleans(),
    ),
)
def test_pages_hold_exactly_what_passes_the_filter(pairs, wanted):
    cases = [case(n, *pair) for n, pair in enumerate(sorted(pairs, key=lambda p: p[0] == p[1]))]
    found, after = [], 0
    with ReviewFile.holding(cases) as review:
        while page := review.cases(wanted, after, 4):
            found, after = found + [each for _, each in page], page[-1][0]
    assert found == [
        c
        for c in cases
        if wanted.truth in (None, c.truth)
        and wanted.label in (None, c.truth, c.prediction)
        and c.confidence >= (wanted.min_confidence or 0)
        and (wanted.include_correct or c.kind != "correct")
    ]


def test_a_class_and_a_kind_must_hold_for_the_same_box():
    errors = [BoxError(kind="missed", truth="cat"), BoxError(kind="spurious", prediction="dog")]
    with ReviewFile.holding([case(0, "cat", "background", kind="missed", errors=errors)]) as review:
        assert len(review.cases(CaseFilter(), 0, 9)) == 1
        assert review.cases(CaseFilter(label="dog", kind="spurious"), 0, 9)
        assert not review.cases(CaseFilter(label="dog", kind="missed"), 0, 9)


@pytest.mark.parametrize(
    "wanted", [CaseFilter(), CaseFilter(truth="a", prediction="b"), CaseFilter(label="a")]
)
def test_a_first_page_takes_no_more_work_in_a_larger_file(wanted):
    def instructions(count):
        cases = [case(n, "a", "b" if n < count / 5 else "a") for n in range(count)]
        with ReviewFile.holding(cases) as review:
            ticks = []
            review._sql.set_progress_handler(lambda: ticks.append(1), 10)
            assert len(review.cases(wanted, 0, 20)) == 20
            return len(ticks)

    assert instructions(10_000) <= 1.1 * instructions(200)


def test_a_file_of_version_1_opens_and_has_no_layers(tmp_path):
    with ReviewFile.create(path := tmp_path / "review.sqlite") as review:
        review.add_cases([case(0, "a", "b")])
    sqlite3.connect(path).executescript("DROP TABLE layers; PRAGMA user_version = 1")
    with ReviewFile.open(path) as review:
        assert review.cases(CaseFilter(), 0, 1) == [(1, case(0, "a", "b"))]
        with pytest.raises(NotFound):
            review.layers(1)


def test_a_newer_or_damaged_file_is_refused_by_name(tmp_path):
    with ReviewFile.create(path := tmp_path / "r?#.sqlite") as review:
        review.add_cases([case(0, "a", "b")])
    with ReviewFile.open(path) as review:
        assert review.cases(CaseFilter(), 0, 1)
    sqlite3.connect(path).executescript(f"PRAGMA user_version = {VERSION + 1}")
    for code in ("newer_format", "damaged_review"):
        with pytest.raises(RunFailed) as refusal, ReviewFile.open(path):
            pass
        assert refusal.value.code == code
        path.write_bytes(b"nothing" * 500)
