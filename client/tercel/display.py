"""Jobs, models and predictions as text for a terminal."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

from tercel import shapes
from tercel.client import Client
from tercel.shapes import BadCase, Job, Json, Task
from tercel.tasks import caption, headline_scores, tally, task_of

MISTAKES_SHOWN = 10
LONGEST_ANSWER = 200
TRAINING_KINDS = ("train", "sweep", "trial", "fold")


def plain(text: object) -> str:
    """Replaces control characters, which file and class names may hold."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", str(text))


def say(text: str) -> None:
    print(plain(text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, *([plain(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    if len(lines) == 1:
        say("There are none.")
        return
    for line in lines:
        say("  ".join(c.ljust(width) for c, width in zip(line, widths, strict=True)).rstrip())


def scores(task: Task | None, values: Json | None, most: int | None = None) -> str:
    found = headline_scores(task, values or {})
    return "  ".join([f"{name} {value:.4f}" for name, value in found.items()][:most])


def scored_splits(job: Job) -> dict[str, Json]:
    """With `unseen`, where an evaluation's samples include some that the model was trained on."""
    splits = ("val", "test") if job["kind"] in TRAINING_KINDS else ("train", "val", "test", "all")
    found = {split: values for split in splits if (values := job["metrics"][split])}
    unseen = next((values.get("unseen") for values in found.values()), None)
    return found | {"unseen": unseen} if unseen else found


def subject(job: Job) -> str:
    """What the job trains or runs, and on what."""
    data, revision = job["dataset_name"], job["spec"]["dataset"].get("revision")
    data += f" (revision {revision})" if revision else ""
    if (split := job["spec"].get("split", "all")) != "all":
        data = f"the {split} split of {data}"
    model = job["model"]
    if model and model["version"]:
        return f"{model['name']}@{model['version']} on {data}"
    if model and model["job_id"]:
        return f"a checkpoint of job {model['job_id']} on {data}"
    return f"{model['name'] if model else job['name']} on {data}"


def status(job: Job) -> str:
    return job["status"] + ", ended early" * bool(job["ended_early"])


def show_tasks(page: shapes.Page[Task]) -> None:
    lists: Final = ("metrics", "architectures", "formats")
    rows = ([t["name"], t["target"], *(", ".join(t[key]) for key in lists)] for t in page["items"])
    table(("task", "target", *lists), rows)


def show_jobs(page: shapes.Page[Job]) -> None:
    rows = (
        [j["id"], j["kind"], j["name"], status(j), j["created_at"], subject(j)]
        for j in page["items"]
    )
    table(("id", "kind", "name", "status", "created_at", "model and data"), rows)


def show_job(client: Client, job: Job) -> None:
    task = task_of(client, job["task"])
    say(f"Job {job['id']} ({job['kind']} {job['name']}): {job['status']}")
    say(f"Model and data: {subject(job)}")
    show_notes(job)
    if values := job["class_values"]:
        say(f"Mask values: {', '.join(f'{name} {value}' for name, value in values.items())}")
    if job["ended_early"]:
        say(job["ended_early"]["detail"])
    if job["error"]:
        say(f"Error ({job['error']['code']}): {job['error']['detail']}")
    for split, values in scored_splits(job).items():
        on = f"  on {values['samples']} samples" if "samples" in values else ""
        say(f"{split:>6}: {scores(task, values)}{on}")
        if sentence := uncertainty(values):
            say(f"{'':8}{sentence}")
    if sentence := cross_validation(task, job):
        say(sentence)
    for url in job["output"]["files"] if job["output"] else ():
        say(f"Predictions: {client.url}{url}")
    if sweep := job.get("sweep"):
        say("")
        show_trials(sweep, client.trials(job["id"]))
    if candidates := job.get("candidates"):  # An older service lists none.
        say("")
        show_candidates(task, candidates)
    if job["bad_cases"]:
        say(f"\nThe worst mistakes; their pictures are at {client.url}/#/jobs/{job['id']}/mistakes")
        show_bad_cases(task, job["bad_cases"][:MISTAKES_SHOWN])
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


def show_notes(noted: Mapping[str, Any]) -> None:
    if noted.get("tags"):
        say(f"Tags: {', '.join(noted['tags'])}")
    if noted.get("notes"):
        say(f"Notes: {noted['notes']}")


def uncertainty(values: Json) -> str:
    found = values.get("intervals", {}).items()
    ranges = ", ".join(f"{name} {low:.4f} to {high:.4f}" for name, (low, high) in found)
    groups = values.get("groups")
    by_group = f", drawn from {groups} groups" if groups != values.get("samples") else ""
    return ranges and f"95% interval{by_group}: {ranges}"


def cross_validation(task: Task | None, job: Job) -> str:
    if not (found := job.get("cross_validation")):
        return ""
    means = headline_scores(task, {name: each["mean"] for name, each in found.items()})
    words = (f"{name} {mean:.4f} ± {found[name]['std'] or 0:.4f}" for name, mean in means.items())
    return f"Over {job['spec']['folds']} folds (mean ± standard deviation): {'  '.join(words)}"


def show_trials(sweep: shapes.SweepSummary, trials: list[shapes.Trial]) -> None:
    rows = (
        (
            trial["number"],
            "best" if trial["number"] == sweep["leader"] else trial["status"],
            _figure(trial["value"]),
            " ".join(f"{k}={json.dumps(v)}" for k, v in trial["params"].items()) or "the defaults",
        )
        for trial in trials
    )
    table(("trial", "status", sweep["metric"] or "value", "settings"), rows)
    for trial in trials:
        if trial["error"]:
            say(f"Trial {trial['number']} failed: {trial['error']['detail']}")
    if shares := [f"{name} {share:.0%}" for name, share in sweep["importance"].items()]:
        say(f"What mattered: {', '.join(shares)}")


def show_candidates(task: Task | None, candidates: list[shapes.Candidate]) -> None:
    rows = (
        (
            f"{number} {each['name']}",
            f"{each['architecture']} on {' + '.join(each['backbones'])}",
            scores(task, each["val"], most=1),
            latency(each["latency_ms"]),
            "chosen" if each["chosen"] else "too slow" if each["is_too_slow"] else "",
        )
        for number, each in enumerate(candidates, 1)
    )
    table(("candidate", "network", "validation", "latency", ""), rows)


def latency(milliseconds: float | None) -> str:
    return "" if milliseconds is None else f"{milliseconds:.1f} ms"


def licences(version: shapes.Version) -> str:
    if (held := version.get("licences")) is None:
        return "not recorded"
    named = (f"{each['weights']} ({each['licence'] or 'licence unknown'})" for each in held)
    return ", ".join(named) or "none"


def show_bad_cases(task: Task | None, cases: list[BadCase]) -> None:
    table(("sample", "mistake"), ((case["sample"], caption(task, case)) for case in cases))


def show_label_issues(issues: list[shapes.LabelIssue]) -> None:
    rows = (
        (i["sample"], i["given"], f"{i['suggested']} {i['box'] or ''}", f"{i['score']:.2f}")
        for i in issues
    )
    table(("sample", "given", "suggested", "score"), rows)


def show_corrections(corrections: list[shapes.Correction]) -> None:
    def action(c: shapes.Correction) -> str:
        fate = "undone" if c["undone_in"] else "" if c.get("in_force", True) else "not in force"
        return f"{c['action']} ({fate})" if fate else c["action"]

    rows = ((c["id"], c["sample"], action(c), _label_of(c)) for c in corrections)
    table(("id", "sample", "action", "label"), rows)


def show_decisions(samples: list[shapes.DecidedSample]) -> None:
    rows: list[tuple[str, str, str]] = []
    for s in samples:
        rows += [(s["sample"], s["status"], _label_of(s))] if s["status"] else []
        rows += [(s["sample"], status, tag) for tag, status in s.get("tags", {}).items()]
        rows += [(s["sample"], b["status"], f"{b['label']} {b['box']}") for b in s["boxes"]]
    table(("sample", "status", "label"), rows)


def _label_of(decided: shapes.Correction | shapes.DecidedSample) -> str:
    value = decided.get("value")
    return decided.get("label") or ("" if value is None else f"{value:g}")


def show_models(client: Client, models: list[shapes.Model]) -> None:
    rows = (
        (
            f"{model['name']}@{version['version']}",
            "yes" if version["version"] == model["champion"] else "",
            version["task"],
            scores(task_of(client, version["task"]), version["metrics"].get("val")),
            latency(version.get("latency_ms")),
            licences(version),
        )
        for model in models
        for version in model["versions"]
    )
    table(("model", "champion", "task", "validation", "latency", "pretrained weights"), rows)
    for model in models:
        for warning in model["warnings"]:
            say(f"\n{model['name']}: {warning['detail']}")


def show_evaluations(client: Client, jobs: list[Job]) -> None:
    def scored(job: Job) -> str:
        task, splits = task_of(client, job["task"]), scored_splits(job)
        words = [f"{split}: {scores(task, values, 1)}" for split, values in splits.items()]
        return "  ".join(words) or job["status"]

    table(
        ("evaluation", "model and data", "score"), ((j["id"], subject(j), scored(j)) for j in jobs)
    )


def show_comparison(found: shapes.Comparison) -> None:
    samples = f"the same {found['samples']} samples and labels"
    say(f"{found['metric']} on {samples}, from {found['scored_on']}:")
    changes = [("all", found), *found["per_class"].items()]
    rows = ((n, *map(_figure, (c["a"], c["b"])), _figure(c["difference"], "+")) for n, c in changes)
    table(("class", *(f"version {number}" for number in found["versions"]), "change"), rows)
    if interval := found["interval"]:
        say(f"The change lies between {interval[0]:+.4f} and {interval[1]:+.4f} (95%).")
    say(f"Fixed: {found['fixed_count']}. Broken: {found['broken_count']}.")
    for warning in found["warnings"]:
        say(warning["detail"])


def show_predictions(answer: shapes.Predictions) -> None:
    table(("file", "prediction"), ((p["filename"], _summary(p)) for p in answer["predictions"]))
    for prediction in answer["predictions"]:
        for warning in ("error" not in prediction and prediction.get("warnings")) or ():
            say(f"{prediction['filename']}: {warning['detail']}")


def _figure(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.4f}"


def _summary(prediction: shapes.Prediction) -> str:
    """An answer names no task, so its fields decide how it is shown."""
    if "error" in prediction:
        return f"error: {prediction['error']['detail']}"
    if "boxes" in prediction:
        return tally(box["label"] for box in prediction["boxes"]) or "nothing"
    if "instances" in prediction:
        return tally(each["label"] for each in prediction["instances"]) or "nothing"
    if "scores" in prediction:
        tags = (f"{tag['label']} ({tag['score']:.2f})" for tag in prediction["labels"])
        return ", ".join(tags) or "no tag"
    if "heat_png" in prediction:
        verdict = "anomalous" if prediction["anomalous"] else "good"
        return f"{verdict} ({prediction['score']:.3g}, against {prediction['threshold']:.3g})"
    if isinstance(prediction.get("value"), float):
        return f"{prediction['value']:.4g}"
    if "mask_png" in prediction:
        return f"mask of {prediction['width']} x {prediction['height']}"
    if "top" in prediction:
        doubts = [", too unsure to answer"] * prediction["abstain"]
        doubts += [", unlike the training data"] * bool(prediction["unfamiliar"])
        return f"{prediction['label']} ({prediction['score']:.2f}){''.join(doubts)}"
    own = {key: v for key, v in prediction.items() if key not in ("filename", "width", "height")}
    return json.dumps(own, ensure_ascii=False)[:LONGEST_ANSWER]
