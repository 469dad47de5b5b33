"""Random decisions, undos, repeats and reloads, against a simple model of what the user means."""

import random
from collections import Counter

import pytest

from tests.support.browser import settle, watched_page
from tests.support.reviewing import UNBOXED, WRONG

STEPS = 36
WORDS = {"excluded": "Excluded", "confirmed": "Confirmed", "relabelled": "Relabelled"}
BADGES = "tiles => tiles.map(t => [...t.querySelectorAll('.badge')].map(b => b.textContent))"


class Intent:
    """A list of actions, of which the later count. Each maps its subjects to their states."""

    def __init__(self):
        self.actions = []

    @property
    def states(self):
        return {subject: state for _, action in self.actions for subject, state in action.items()}

    def act(self, action, who="user"):
        if action.items() - self.states.items():
            self.actions.append((who, action))

    def undo(self):
        own = [at for at, (who, _) in enumerate(self.actions) if who == "user"]
        if own:
            del self.actions[own[-1]]


def press_on(page, position, key):
    page.locator(".tile").nth(position).click()
    page.keyboard.press(key)
    settle(page)
    page.keyboard.press("Escape")


def reload(page):
    page.reload()
    page.locator(".tile").first.wait_for()


def walk_over_labels(page, review, job, intent, rng, steps):
    """On the samples of `WRONG`, whose labels in this job may be those of earlier corrections."""
    tercel, relabelled = (
        review.tercel,
        {n: label for n, (_, label) in intent.states.items() if label},
    )
    is_first = job is review.job
    page.goto(f"/#/jobs/{job['id']}/{'labels' if is_first else 'mistakes?include=all'}")
    reload(page)
    rows = tercel.items(
        f"/jobs/{job['id']}/{'label-issues' if is_first else 'bad-cases'}", include="all"
    )
    names = [row["sample"] for row in rows]
    name, key = next(name for name in names if name in WRONG), "x"
    for _ in range(steps):
        step = rng.choice(["decide"] * 4 + ["undo"] * 3 + ["repeat", "reload", "all", "colleague"])
        if step == "decide":
            name, key = rng.choice([name for name in names if name in WRONG]), rng.choice("cx123")
        if step in ("decide", "repeat"):
            press_on(page, names.index(name), key)
            meant = {"c": ("confirmed", relabelled.get(name)), "x": ("excluded", None)}
            intent.act({name: meant.get(key) or ("relabelled", job["classes"][int(key) - 1])})
        elif step == "undo":
            press_on(page, rng.randrange(len(names)), "u")
            intent.undo()
        elif step == "all" and is_first:
            page.get_by_role("button", name="Accept all").click()
            settle(page)
            intent.act({n: ("relabelled", c) for n, c in WRONG.items() if n not in intent.states})
        elif step == "colleague":
            review.post(other := rng.choice(list(WRONG)[1:]), "relabel", label="blue")
            intent.act({other: ("relabelled", "blue")}, "colleague")
        if step in ("reload", "colleague"):
            reload(page)

        states = intent.states
        marks = {n: [f"{WORDS[s]} as {c}" if c else WORDS[s]] for n, (s, c) in states.items()}
        for n in relabelled:
            status, label = states.get(n, (None, None))
            if not label and status != "excluded":
                marks[n] = ["Has the files' label again", *marks.get(n, [])]
        assert page.locator(".tile").evaluate_all(BADGES) == [marks.get(n, []) for n in names]
        assert review.verdicts() == states
        assert {r["sample"]: (r["status"], r["label"] or None) for r in review.table()} == states
        browsed = {row["sample"]: row["label"] for row in tercel.items(f"{review.path}/samples")}
        assert review.targets() == browsed == labels_meant(review, states)


def labels_meant(review, states):
    return {
        sample.name: label or sample.target
        for sample in review.files.samples
        for status, label in [states.get(sample.name, (None, None))]
        if status != "excluded"
    }


@pytest.mark.long
def test_labels_agree_with_the_intent_before_and_after_a_retrain(tercel, label_review):
    intent, rng, (first, *_) = Intent(), random.Random(0), WRONG
    with watched_page(tercel.url) as (page, _):
        walk_over_labels(page, label_review, label_review.job, intent, rng, STEPS)
        names = [i["sample"] for i in tercel.items(f"/jobs/{label_review.job['id']}/label-issues")]
        press_on(page, names.index(first), "a")
        intent.act({first: ("relabelled", WRONG[first])})
        page.get_by_role("button", name="Retrain and compare").click()
        page.wait_for_url(lambda url: label_review.job["id"] not in url)
        again = tercel.wait(page.url.rpartition("/")[2])
        meant = labels_meant(label_review, intent.states)
        results = tercel.items(f"/jobs/{again['id']}/bad-cases", include="all")
        assert {case["sample"]: case["truth"] for case in results} == {
            name: label for name, label in meant.items() if name.startswith("val/")
        }
        # Without `shown_revision`, it is the newest job's label that is confirmed.
        assert label_review.post(first, "confirm").json()["corrections"][0]["label"] == WRONG[first]
        label_review.undo()
        walk_over_labels(page, label_review, again, intent, rng, STEPS // 2)
    tercel.delete(f"/jobs/{again['id']}").raise_for_status()


@pytest.mark.long
def test_boxes_agree_with_the_intent(tercel, box_review):
    intent, rng, job = Intent(), random.Random(0), box_review.job
    issues = tercel.items(f"/jobs/{job['id']}/label-issues")
    subjects = [(i["sample"], i["suggested"], *i["box"]) for i in issues]
    own = [subject for subject in subjects if subject[0] == UNBOXED]
    assert len(own) > 1
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/jobs/{job['id']}/labels")
        reload(page)
        for step in rng.choices(["a", "c", "x", "u", "reload", "all"], [4, 4, 1, 6, 1, 1], k=STEPS):
            subject = rng.choice(own)
            if step == "reload":
                reload(page)
            elif step == "all":
                page.get_by_role("button", name="Accept all").click()
                settle(page)
                undecided = (s for s in subjects if not {s, s[0]} & intent.states.keys())
                intent.act(dict.fromkeys(undecided, "accepted"))
            else:
                press_on(page, subjects.index(subject), step)
                meant = {"a": {subject: "accepted"}, "c": {subject: "rejected"}}
                intent.undo() if step == "u" else intent.act(meant.get(step, {UNBOXED: "excluded"}))

            states = intent.states
            words = {"accepted": "Added a box: ", "rejected": "Rejected a box: "}
            assert page.locator(".tile").evaluate_all(BADGES) == [
                ["Excluded"] * (s[0] in states) + ([words[states[s]] + s[1]] if s in states else [])
                for s in subjects
            ]
            assert {name: status for name, (status, _) in box_review.verdicts().items()} | {
                (name, box["label"], *box["box"]): box["status"]
                for name, state in box_review.states().items()
                for box in state["boxes"]
            } == states
            assert Counter(row["status"] for row in box_review.table()) == Counter(states.values())
            target = box_review.targets().get(UNBOXED)
            kept = {s[1:] for s in own if states.get(s) == "accepted"}
            assert (target and {box[:5] for box in target.boxes}) == (
                None if UNBOXED in states else kept
            )
