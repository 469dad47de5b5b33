"""Jobs, models and predictions as text for a terminal."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from tercel.client import Client, Json

HEADLINE_METRICS = ("accuracy", "macro_f1", "dice", "iou", "hd95", "map", "map50", "loss")


def plain(text: object) -> str:
    """File and class names are users' text, and must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", str(text))


def say(text: str) -> None:
    print(plain(text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, *([plain(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines:
        say("  ".join(c.ljust(width) for c, width in zip(line, widths, strict=True)).rstrip())


def scores(values: Json | None) -> str:
    shown = ((name, (values or {}).get(name)) for name in HEADLINE_METRICS)
    return "  ".join(f"{name} {value:.4f}" for name, value in shown if value is not None)


def follow(client: Client, job_id: str) -> Json:
    """Report a job's progress on standard error until it ends."""
    said: set[str] = set()
    for job in client.watch(job_id):
        progress = job["progress"]
        eta = f", {progress['eta_seconds']:.0f} s left" if progress["eta_seconds"] else ""
        line = progress["phase"].replace("_", " ")
        if progress["phase"] in ("training", "validating"):
            line = f"epoch {progress['epoch']}" if progress["epoch"] else ""
            eta = f" of {progress['epochs']}{eta}"
        news = {f"warning: {warning['detail']}": "" for warning in job["warnings"]} | {line: eta}
        if job["best"]:
            news[
                f"best so far, at epoch {job['best']['epoch']}: {scores(job['metrics']['val'])}"
            ] = ""
        for text, suffix in news.items():
            if text and text not in said:
                said.add(text)
                print(plain(text + suffix), file=sys.stderr, flush=True)
    return job


def show_job(job: Json, url: str) -> None:
    say(f"Job {job['id']} ({job['kind']} {job['name']}): {job['status']}")
    if job["error"]:
        say(f"Error ({job['error']['code']}): {job['error']['detail']}")
    splits = ("val", "test") if job["kind"] == "train" else ("train", "val", "test", "all")
    for split in splits:
        if job["metrics"][split]:
            say(f"{split:>5}: {scores(job['metrics'][split])}")
    if (model := job["model"]) and (promotion := model["promotion"]):
        role = "the champion" if promotion["promoted"] else "not promoted"
        say(f"Model {model['name']}@{model['version']} is {role}. {promotion['detail']}")
    if job["bad_cases"]:
        say(f"\nThe worst mistakes; GET {url}/jobs/{job['id']}/bad-cases links their pictures:")
        _show_bad_cases(job["bad_cases"])


def _show_bad_cases(cases: list[Json]) -> None:
    if cases[0]["errors"]:
        tallies = [(c["sample"], _tally(e["kind"] for e in c["errors"])) for c in cases]
        table(("sample", "errors"), tallies)
        return
    if cases[0]["dice"]:
        rows = [
            (c["sample"], c["failed_class"], f"{c['dice'][c['failed_class']]:.2f}") for c in cases
        ]
        table(("sample", "worst class", "its Dice"), rows)
        return
    table(
        ("sample", "truth", "prediction", "confidence"),
        ((c["sample"], c["truth"], c["prediction"], f"{c['confidence']:.2f}") for c in cases),
    )


def show_predictions(answer: Json) -> None:
    table(("file", "prediction"), ((p["filename"], _summary(p)) for p in answer["predictions"]))


def _summary(prediction: Json) -> str:
    if "error" in prediction:
        return f"error: {prediction['error']['detail']}"
    if "boxes" in prediction:
        return _tally(box["label"] for box in prediction["boxes"]) or "nothing"
    if "label" not in prediction:
        return f"mask of {prediction['width']} x {prediction['height']}"
    return f"{prediction['label']} ({prediction['score']:.2f})"


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())
