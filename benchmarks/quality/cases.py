"""Posts each data set under `cases`, beside the real data, and holds it against its right reading.

A case is a folder with `data`, `expected.json` and, for masks and pixels, `expected.npz`.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.mask import decode

from benchmarks.common import conclude
from benchmarks.reliability.datasets import checked
from testkit.deployments import Deployment, deployed
from testkit.environment import DATA

CASES = DATA.parent / "cases"
BOX_PIXELS, PIXEL_LEVELS = 1.0, 12
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def right_task(expected: dict, read_as: str | None = None) -> str:
    """Masks that number their objects may be read as either kind of segmentation."""
    labels = expected.get("labels", {}).values()
    if any(isinstance(given, list) and len(given) > 1 for given in labels):
        return "multi_label"
    has_objects = read_as == "instance_segmentation" and "a number of its own" in expected["about"]
    return str(read_as) if has_objects else expected["task"]


def judge(at: Deployment, case: Path) -> tuple[str, list[str]]:
    """How the case came to be read, and what is wrong with that."""
    expected, source = (
        json.loads((case / "expected.json").read_text()),
        {"path": str(case / "data")},
    )
    tasks = {task["name"]: task for task in at.call("GET", "/tasks").json()["items"]}
    dataset, task = checked(at, json=source)[0], right_task(expected)
    said = (dataset["error"] or {}).get("detail", "")
    if not (wrong := list(differences(at, dataset, expected, case))):
        return f"read as {dataset['format']}", []
    # What is ambiguous must name the choice that gives the right reading.
    said += " ".join(finding["detail"] for finding in dataset["findings"] or [])
    for format in (format for format in tasks[task]["formats"] if f"'{format}'" in said):
        chosen = checked(at, json=source | {"format": format, "task": task})[0]
        if not list(differences(at, chosen, expected, case)):
            how = "refusal" if dataset["error"] else "finding"
            return f"read once {format} is chosen, which a {how} names", []
    return "misread", wrong


def differences(at: Deployment, dataset: dict, expected: dict, case: Path) -> Iterator[str]:
    if dataset["status"] != "ready":
        yield dataset["error"]["detail"]
        return
    samples = {sample["sample"]: sample for sample in listed(at, dataset["id"])}
    read = {
        "task": dataset["task"],
        "samples": len(samples),
        "classes": sorted(dataset["classes"]),
        "class_count": len(dataset["classes"]) + (dataset["task"] == "instance_segmentation"),
        "splits": dataset["splits"],
        "held_out": dataset["splits"]["test"],
        "slices": max(sample.get("slices") or 0 for sample in samples.values()),
    }
    wanted = expected | {
        "task": right_task(expected, dataset["task"]),
        "classes": sorted(expected.get("classes", [])),
    }
    yield from (
        f"{key}: {read[key]}" for key in read if key in expected and read[key] != wanted[key]
    )
    arrays = dict(np.load(case / "expected.npz")) if (case / "expected.npz").exists() else {}
    named = {
        name for key in ("labels", "boxes", "sides", "groups") for name in expected.get(key, {})
    }
    if absent := (named | {key.partition("/")[2] for key in arrays}) - samples.keys():
        yield f"{len(absent)} samples are absent, such as {min(absent)}"
        return
    yield from label_differences(samples, expected)
    for key, array in arrays.items():
        kind, _, name = key.partition("/")
        if kind == "pixels":
            shown = np.asarray(picture(at, samples[name]["image_url"]).convert("RGB"), float)
            if shown.shape != array.shape or np.abs(shown - array).mean() > PIXEL_LEVELS:
                yield f"the pixels of {name}"
            continue
        mask = mask_of(at, samples[name])
        if dataset["task"] == "anomaly":  # Its masks tell only faults from sound pixels.
            mask, array = mask > 0, array > 0
        elif "classes" in expected:  # They may be in another order.
            indices = [expected["classes"].index(own) for own in dataset["classes"]]
            mask = np.array(indices + [255] * (256 - len(indices)))[mask]
        if mask.shape != array.shape or (mask != array).mean() > expected.get("tolerance", 0):
            yield f"the mask of {name}"


def label_differences(samples: dict[str, dict], expected: dict) -> Iterator[str]:
    for name, given in expected.get("labels", {}).items():
        own = samples[name].get("labels") or [samples[name].get("label")]
        if sorted(own) != sorted(given if isinstance(given, list) else [given]):
            yield f"{name} is {own}"
    for name, boxes in expected.get("boxes", {}).items():
        own = sorted([box["label"], *map(box.get, CORNERS)] for box in samples[name]["boxes"])
        if len(own) != len(boxes) or not all(
            ours[0] == theirs[0] and np.allclose(ours[1:], theirs[1:], atol=BOX_PIXELS)
            for ours, theirs in zip(own, sorted(boxes), strict=True)
        ):
            yield f"{name} has {own}"
    for name, split in expected.get("sides", {}).items():
        if samples[name]["split"] != split:
            yield f"{name} is in {samples[name]['split']}"
    sides = defaultdict(set)
    for name, group in expected.get("groups", {}).items():
        sides[group].add(samples[name]["split"])
    yield from (
        f"group {group} is in {sorted(own)}" for group, own in sides.items() if len(own) > 1
    )


def listed(at: Deployment, dataset_id: str) -> Iterator[dict]:
    query: dict = {}
    while True:
        page = at.call("GET", f"/datasets/{dataset_id}/samples", params=query).json()
        yield from page["items"]
        if not page["next"]:
            return
        query = {"cursor": page["next"]}


def picture(at: Deployment, url: str) -> Image.Image:
    return Image.open(BytesIO(at.call("GET", url, timeout=120).content))


def mask_of(at: Deployment, sample: dict) -> np.ndarray:
    if "instances" in sample:
        return decode([each["rle"] for each in sample["instances"]]).max(2)
    if slices := sample.get("slices"):
        return np.stack([picture(at, f"{sample['mask_url']}&slice={n}") for n in range(slices)])
    return np.asarray(picture(at, sample["mask_url"]))


def main() -> None:
    if not (cases := sorted(path.parent for path in CASES.glob("*/expected.json"))):
        sys.exit(f"{CASES} has no cases. Set TERCEL_TEST_DATA to the folder of data beside it.")
    checks = {}
    with deployed("embedded", CASES, workers=1) as at:
        for case in cases:
            how, wrong = judge(at, case)
            checks[f"{case.name}: {how}{''.join(f'; {text}' for text in wrong[:3])}"] = not wrong
    conclude(checks)


if __name__ == "__main__":
    main()
