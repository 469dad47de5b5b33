"""A job as one HTML page that needs no service, no network and no script."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tercel.client import Client
from tercel.connection import ApiError
from tercel.display import cross_validation, scored_splits, subject, uncertainty
from tercel.markup import Markup, table, tag
from tercel.shapes import Job, Json, MetricRow, Task
from tercel.tasks import caption, headline_scores, task_of

MOST_PICTURES, LARGEST_MATRIX = 24, 30
WIDTH, HEIGHT, MARGIN = 420, 200, 44
SPLIT_NAMES = {
    "val": "Validation",
    "test": "Test",
    "train": "Training",
    "all": "All samples",
    "unseen": "Of those, not trained on",
}
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 2.2rem; font-size: 1.15rem }
small, th { opacity: .72 } .scrolls, pre { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: .3rem .8rem; border-bottom: 1px solid #8884; text-align: right }
td:first-child, th:first-child { text-align: left; padding-left: 0 }
.grid { display: grid; gap: 1.2rem;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 28rem), 1fr)) }
.grid.narrow { grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)) }
figure { margin: 0 } figure div { display: flex; gap: 4px; align-items: start }
img { flex: 1; min-width: 0; width: 100%; border-radius: 6px } figcaption small { display: block }
polyline { fill: none; stroke-linecap: round; stroke-linejoin: round }
svg text { fill: currentColor; font-size: 11px; opacity: .72 }
"""


def report_page(client: Client, job: Job) -> str:
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", content="width=device-width, initial-scale=1", name="viewport"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("title", f"{job['name']} · Tercel"),
        tag("style", Markup(STYLE)),
    )
    task, version = task_of(client, job["task"]), kept_by(job)
    history = client.version_metrics(*version) if version else client.metrics(job["id"])
    body = [*_summary(task, job), *_curves(job, history)]
    body += [] if version else _review(client, task, job)
    spec = tag("pre", json.dumps(job["spec"], indent=2, ensure_ascii=False))
    body += [tag("h2", "How it was run"), tag("details", tag("summary", "The job's spec"), spec)]
    return f"<!doctype html>{tag('html', tag('head', *head), tag('body', *body), lang='en')}"


def kept_by(job: Job) -> tuple[str, int] | None:
    """The name and the version through which a deleted job is still reached."""
    model = job["model"] if job.get("is_deleted") else None
    return (model["name"], model["version"]) if model and model["version"] else None


def _summary(task: Task | None, job: Job) -> Iterator[Markup]:
    yield tag("h1", job["name"])
    facts = (job["task"], f"{job['kind']} job {job['id']}", job["status"], job["created_at"][:10])
    yield tag("small", " · ".join(filter(None, facts)))
    yield tag("p", tag("strong", "Model and data: "), subject(job))
    if job["ended_early"]:
        yield tag("p", job["ended_early"]["detail"])
    if job["error"]:
        yield tag("p", tag("strong", "Error: "), job["error"]["detail"])
    if job["model"] and (promotion := job["model"]["promotion"]):
        role = "became the champion" if promotion["promoted"] else "was not promoted"
        yield tag("p", f"Version {job['model']['version']} {role}. {promotion['detail']}")
    if splits := scored_splits(job):
        first = next(iter(splits.values()))
        names = [*headline_scores(task, first), "samples"]
        yield tag("h2", "Scores")
        yield table(["", *names], ([SPLIT_NAMES[s], *map(v.get, names)] for s, v in splits.items()))
        for split, values in splits.items():
            if sentence := uncertainty(values):
                yield tag("p", f"{SPLIT_NAMES[split]}, {sentence}.")
        if sentence := cross_validation(task, job):
            yield tag("p", sentence)
        yield from _details(first, SPLIT_NAMES[next(iter(splits))].lower())
    if job["class_values"]:
        yield tag("h2", "Mask values")
        yield table(["Class", "Value"], job["class_values"].items())
    if job["warnings"]:
        yield tag("h2", "Warnings")
        yield tag("ul", *(tag("li", warning["detail"]) for warning in job["warnings"]))


def _details(scores: Json, split: str) -> Iterator[Markup]:
    if per_class := scores.get("per_class"):
        columns = list(next(iter(per_class.values())))
        yield tag("h2", f"By class ({split})")
        yield table(["", *columns], ([n, *map(row.get, columns)] for n, row in per_class.items()))
    if (confusion := scores.get("confusion")) and len(confusion["classes"]) <= LARGEST_MATRIX:
        rows = zip(confusion["classes"], confusion["matrix"], strict=True)
        yield tag("h2", f"Confusion ({split})")
        yield table(["Truth ↓ Prediction →", *confusion["classes"]], ([n, *row] for n, row in rows))


def _curves(job: Job, history: list[MetricRow]) -> Iterator[Markup]:
    wanted = {"Training loss": ("train", "loss")}
    if job["best"]:
        wanted[f"Validation {job['best']['metric']}"] = ("val", job["best"]["metric"])
    figures = []
    for title, (split, metric) in wanted.items():
        values = ((r["step"], r["values"].get(metric)) for r in history if r["split"] == split)
        if points := [(step, value) for step, value in values if value is not None]:
            figures.append(tag("figure", tag("figcaption", title), _line_chart(points)))
    if figures:
        yield tag("h2", "Training")
        yield tag("div", *figures, class_="grid")


def _line_chart(points: list[tuple[int, float]]) -> Markup:
    last, (low, high) = max(1, points[-1][0]), (f(v for _, v in points) for f in (min, max))
    bottom, span = HEIGHT - 24, high - low or 1

    def at(step: float, value: float) -> str:
        x = MARGIN + step / last * (WIDTH - MARGIN - 8)
        return f"{x:.1f},{bottom - (value - low) / span * (bottom - 12):.1f}"

    path = " ".join(at(*point) for point in points * (1 + (len(points) == 1)))
    return tag(
        "svg",
        tag("polyline", points=f"{MARGIN},8 {at(0, low)} {at(last, low)}", stroke="#8886"),
        tag("polyline", points=path, stroke="#2f7dd1", stroke_width=2 if len(points) > 1 else 6),
        tag("text", f"{high:.3g}", x=MARGIN - 6, y=16, text_anchor="end") if high > low else None,
        tag("text", f"{low:.3g}", x=MARGIN - 6, y=bottom, text_anchor="end"),
        tag("text", f"step {last}", x=WIDTH - 8, y=HEIGHT - 6, text_anchor="end"),
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        role="img",
    )


def _review(client: Client, task: Task | None, job: Job) -> Iterator[Markup]:
    def figure(urls: list[str | None], words: str, sample: str) -> Markup:
        pictures = []
        for url in filter(None, urls):
            with suppress(ApiError):  # A running job replaces its pictures.
                source = f"data:image/jpeg;base64,{base64.b64encode(client.fetch(url)).decode()}"
                pictures.append(tag("img", src=source, alt=sample))
        return tag("figure", tag("div", *pictures), tag("figcaption", words, tag("small", sample)))

    review = job["review"]
    if review and review["weak_slices"]:
        yield tag("h2", "Where it is weak")
        yield tag("ul", *(tag("li", weak["detail"]) for weak in review["weak_slices"]))
    if cases := list(islice(client.bad_cases(job["id"]), MOST_PICTURES)):
        title = f"The worst {len(cases)} of {review['mistakes']} mistakes" if review else "Mistakes"
        yield tag("h2", title)
        if cases[0]["heat_map_url"]:
            yield tag("p", "Beside each image is where the model looked.")
        shown = (
            figure([c["image_url"], c["heat_map_url"]], caption(task, c), c["sample"])
            for c in cases
        )
        yield tag("div", *shown, class_="grid")
    if review and (issues := list(islice(client.label_issues(job["id"]), MOST_PICTURES))):
        yield tag("h2", f"The first {len(issues)} of {review['label_issues']} suspect labels")
        shown = (
            figure([i["image_url"]], f"{i['given']}, but probably {i['suggested']}", i["sample"])
            for i in issues
        )
        is_wide = task and task["target"] == "masks"  # Its pictures have several panels.
        yield tag("div", *shown, class_="grid" if is_wide else "grid narrow")
