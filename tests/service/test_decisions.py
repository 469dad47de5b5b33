"""One state for each sample, and writes that act once."""

import json
from concurrent.futures import ThreadPoolExecutor

from typer.testing import CliRunner

from tercel.cli import app
from tests.support.data import QUICK, paint_classes
from tests.support.reviewing import UNBOXED, WRONG
from tests.support.servers import eventually
from tests.support.service import problem

A, B, C = WRONG


def command(tercel, *words):
    return CliRunner(env={"TERCEL_URL": tercel.url}).invoke(app, list(map(str, words)))


def test_confirming_takes_back_a_relabel(label_review):
    label_review.post(A, "relabel", label="red")
    label_review.post(A, "confirm")
    assert label_review.verdicts() == {A: ("confirmed", None)}
    assert label_review.targets()[A] == "green"
    log = [(row["action"], row["in_force"]) for row in label_review.table("corrections")]
    assert log == [("relabel", "False"), ("confirm", "True")]


def test_a_repeated_decision_is_stored_once_and_one_undo_ends_it(tercel, label_review):
    answers = [label_review.post(A, "exclude").json() for _ in range(3)]
    assert [answer["unchanged"] for answer in answers] == [0, 1, 1]
    assert len({answer["revision"] for answer in answers}) == 1
    tercel.delete(f"{label_review.path}/corrections/{answers[-1]['corrections'][0]['id']}")
    assert (label_review.verdicts(), A in label_review.targets()) == ({}, True)
    assert problem(label_review.undo(), 409) == "nothing_to_undo"


def test_an_undo_leaves_the_same_decision_by_someone_else(label_review):
    actions = ("exclude", "confirm", "exclude")
    first, second, _ = (label_review.post(A, action).json()["revision"] for action in actions)
    for revision in (second, first):
        assert len(label_review.undo(revision=revision).json()["corrections"]) == 1
    assert label_review.verdicts() == {A: ("excluded", None)}


def test_a_write_is_refused_once_its_own_samples_have_moved(tercel, label_review):
    seen = {"expected_revision": label_review.revision}
    with ThreadPoolExecutor() as pool:
        posts = pool.map(lambda c: label_review.post(A, "relabel", label=c, **seen), WRONG.values())
    assert sorted(response.status_code for response in posts) == [201, 409, 409]
    (excluded,) = label_review.post(B, "exclude", **seen).json()["corrections"]
    for late in (
        label_review.undo(**seen),
        label_review.undo(revision=excluded["revision"], **seen),
        tercel.delete(f"{label_review.path}/corrections/{excluded['id']}", params=seen),
        tercel.post(f"/jobs/{label_review.job['id']}/label-issues/accept", json=seen),
    ):
        assert problem(late, 409) == "decisions_changed"
    assert label_review.revision == seen["expected_revision"] + 2
    assert problem(label_review.post(C, "exclude", expected_revision=10**6), 422)


def test_the_command_accepts_only_what_is_open_and_undoes_it_whole(tercel, label_review):
    job, seen = label_review.job["id"], label_review.revision
    assert command(tercel, "correct", job, A, "--exclude").exit_code == 0
    late = command(tercel, "correct", job, A, "--confirm", "--expected-revision", seen)
    assert late.exit_code != 0
    command(tercel, "correct", job, "--accept-above", 0)
    accepted = {name: ("relabelled", WRONG[name]) for name in (B, C)}
    assert label_review.verdicts() == {A: ("excluded", None)} | accepted
    assert "relabelled" in command(tercel, "decisions", job).output
    undone = json.loads(command(tercel, "undo", job, "--json").stdout)
    assert {correction["sample"] for correction in undone["corrections"]} == {B, C}
    assert label_review.verdicts() == {A: ("excluded", None)}


def test_a_box_leaves_its_image_excluded_and_the_other_boxes_alone(box_review):
    one, other = ({"label": "red", "box": [left, 1, left + 9, 9]} for left in (1, 20))
    box_review.post(UNBOXED, "exclude")
    for action, box in (("accept_box", one), ("accept_box", other), ("reject_box", one)):
        assert box_review.post(UNBOXED, action, **box).is_success
    assert UNBOXED not in box_review.targets()
    assert [row["status"] for row in box_review.table()] == ["excluded", "accepted", "rejected"]
    box_review.post(UNBOXED, "confirm")
    assert [list(box[1:5]) for box in box_review.targets()[UNBOXED].boxes] == [other["box"]]


def test_a_new_reading_of_corrected_files_warns_and_follows_a_renaming(tercel, root):
    folder = paint_classes(root / "read twice", 8)
    source = {"path": str(folder)}

    def checked():
        path = f"/datasets/{tercel.post('/datasets', json=source).json()['id']}"
        return eventually(lambda: (found := tercel.get(path).json())["status"] == "ready" and found)

    first = checked()
    decision = {"sample": "red/0.png", "action": "exclude"}
    tercel.post(f"/datasets/{first['id']}/corrections", json=decision).raise_for_status()
    (folder / "red/0.png").rename(folder / "red/renamed.png")
    twin, job = checked(), tercel.succeed({"dataset": source, **QUICK})
    for warnings in (twin["warnings"], job["warnings"]):
        (warning,) = (each for each in warnings if each["code"] == "corrections_ignored")
        assert f"id {first['id']}, revision 1" in warning["detail"]
    elsewhere = tercel.get(f"/datasets/{twin['id']}/decisions").json()["corrected_elsewhere"]
    (state,) = tercel.items(f"/jobs/{job['id']}/decisions")
    assert (elsewhere, state["sample"]) == (first["id"], "red/renamed.png")


def test_a_repeated_or_late_swap_changes_nothing(tercel, promoted):
    def swap(verb, **body):
        return tercel.post(f"{promoted}/{verb}", json=body)

    assert tercel.get(promoted).json()["rollback_to"] == 2
    with ThreadPoolExecutor() as pool:
        both = pool.map(lambda _: swap("rollback", expected_champion=3), range(2))
    assert sorted(response.status_code for response in both) == [200, 409]
    assert problem(swap("promote", version=1, expected_champion=3), 409) == "champion_changed"
    assert problem(swap("rollback", version=3), 409) == "champion_changed"
    assert command(tercel, "rollback", "thrice", "--expected-champion", 3).exit_code != 0
    assert tercel.get(promoted).json()["champion"] == 2
    assert tercel.post(f"{promoted}/rollback").json()["champion"] == 1
