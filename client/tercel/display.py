"""Jobs, models and predictions as text for a terminal."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from tercel import shapes
from tercel.shapes import BadCase, Job, Json

HEADLINE_METRICS = ("accuracy", "macro_f1", "dice", "iou", "hd95", "map", "map50", "loss")
MISTAKES_SHOWN = 10


def plain(text: object) -> str:
    """File and class names are users' text, and must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", str(text))


def say(text: str) -> None:
    print(plain(text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, *([plain(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines if len(lines) > 1 else []:
        say("  ".join(c.ljust(width) for c, width in zip(line, widths, strict=True)).rstrip())
    if len(lines) == 1:
        say("There are none.")


def scores(values: Json | None, most: int | None = None) -> str:
    known = [(name, (values or {}).get(name)) for name in HEADLINE_METRICS]
    return "  ".join([f"{name} {value:.4f}" for name, value in known if value is not None][:most])


def scored_splits(job: Job) -> dict[str, Json]:
    splits = ("val", "test") if job["kind"] == "train" else ("train", "val", "test", "all")
    return {split: values for split in splits if (values := job["metrics"][split])}


def what_went_wrong(case: BadCase) -> str:
    if case["errors"]:
        return _tally(error["kind"].replace("_", " ") for error in case["errors"])
    if case["dice"] and case["failed_class"]:
        return f"Dice {case['dice'][case['failed_class']]:.2f} for {case['failed_class']}"
    return f"{case['truth']} taken for {case['prediction']} ({case['confidence']:.0%})"


def show_jobs(page: shapes.Page[Job]) -> None:
    rows = ([j["id"], j["kind"], j["name"], j["status"], j["created_at"]] for j in page["items"])
    table(("id", "kind", "name", "status", "created_at"), rows)


def show_job(job: Job, url: str) -> None:
    say(f"Job {job['id']} ({job['kind']} {job['name']}): {job['status']}")
    if job["error"]:
        say(f"Error ({job['error']['code']}): {job['error']['detail']}")
    for split, values in scored_splits(job).items():
        say(f"{split:>5}: {scores(values)}")
    if job["bad_cases"]:
        say(f"\nThe worst mistakes; their pictures are at {url}/#/jobs/{job['id']}/mistakes")
        show_bad_cases(job["bad_cases"][:MISTAKES_SHOWN])
    if review := job["review"]:
        for weak in review["weak_slices"]:
            say(f"\n{weak['detail']}")
        if review["label_issues"]:
            say(f"\nSuspect labels: {review['label_issues']}. See: tercel suspects {job['id']}")
    if (model := job["model"]) and (promotion := model["promotion"]):
        version = f"{model['name']}@{model['version']}"
        role = "the champion" if promotion["promoted"] else "not promoted"
        say(f"\nModel {version} is {role}. {promotion['detail']}")
        reference = model["name"] if promotion["promoted"] else version
        say(f"Use it with: tercel predict {shlex.quote(reference)} FILE")


def show_bad_cases(cases: list[BadCase]) -> None:
    table(("sample", "mistake"), ((case["sample"], what_went_wrong(case)) for case in cases))


def show_label_issues(issues: list[shapes.LabelIssue]) -> None:
    rows = (
        (i["sample"], i["given"], f"{i['suggested']} {i['box'] or ''}", f"{i['score']:.2f}")
        for i in issues
    )
    table(("sample", "given", "suggested", "score"), rows)


def show_corrections(corrections: list[shapes.Correction]) -> None:
    rows = (
        (c["id"], c["sample"], "undone" if c["undone_in"] else c["action"], c.get("label") or "")
        for c in corrections
    )
    table(("id", "sample", "action", "label"), rows)


def show_models(models: list[shapes.Model]) -> None:
    rows = (
        (
            f"{model['name']}@{version['version']}",
            "yes" if version["version"] == model["champion"] else "",
            version["task"],
            scores(version["metrics"].get("val")),
        )
        for model in models
        for version in model["versions"]
    )
    table(("model", "champion", "task", "validation"), rows)


def show_comparison(found: shapes.Comparison) -> None:
    say(f"{found['metric']} on the same {found['samples']} samples and labels:")
    changes = [("all", found), *found["per_class"].items()]
    rows = ((n, *map(_figure, (c["a"], c["b"])), _figure(c["difference"], "+")) for n, c in changes)
    table(("class", *(f"version {number}" for number in found["versions"]), "change"), rows)
    if interval := found["interval"]:
        say(f"The change lies between {interval[0]:+.4f} and {interval[1]:+.4f} (95%).")
    say(f"Fixed: {found['fixed_count']}. Broken: {found['broken_count']}.")


def show_predictions(answer: shapes.Predictions) -> None:
    table(("file", "prediction"), ((p["filename"], _summary(p)) for p in answer["predictions"]))


def _figure(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.4f}"


def _summary(prediction: shapes.Prediction) -> str:
    if "error" in prediction:
        return f"error: {prediction['error']['detail']}"
    if "boxes" in prediction:
        return _tally(box["label"] for box in prediction["boxes"]) or "nothing"
    if "label" not in prediction:
        return f"mask of {prediction['width']} x {prediction['height']}"
    doubts = [", too unsure to answer"] * prediction["abstain"]
    doubts += [", unlike the training data"] * bool(prediction["unfamiliar"])
    return f"{prediction['label']} ({prediction['score']:.2f}){''.join(doubts)}"


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())
