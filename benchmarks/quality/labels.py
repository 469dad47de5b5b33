"""Plants wrong labels, missing boxes and dark images, and counts how many a job finds."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from cleanlab.filter import find_label_issues
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale
from torchvision.ops import box_iou

from benchmarks import common
from benchmarks.quality.bccd import CORNERS
from tercel.drawn_leaves import draw_leaves
from tercel_core.analysis.slices import weak_slices
from tercel_core.analysis.traits import look_of
from tercel_core.context import RunContext
from tercel_core.runs.train import plan_training
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.registry import task_named
from tercel_core.tasks.whole_image.label_noise import SUSPECT_PROBABILITY, true_class_probabilities
from testkit.drawn_boxes import draw_boxes
from testkit.tiny_jobs import TINY

CHANGED_SHARE, DARK_SHARE, DARKENING = 0.1, 0.2, 0.1
SHUFFLES = 100


def mislabel(folder: Path, rng: np.random.Generator) -> dict[str, str]:
    """Returns each moved image's true class, by its new name."""
    classes, images = sorted((folder / "train").iterdir()), sorted(folder.glob("train/*/*"))
    moved = {}
    for path in rng.choice(images, round(CHANGED_SHARE * len(images)), replace=False):
        target = path.rename(rng.choice([c for c in classes if c != path.parent]) / path.name)
        moved[str(target.relative_to(folder))] = path.parent.name
    return moved


def on_the_same_features(job: dict, true: dict[str, str], scratch: Path) -> dict[str, set[str]]:
    """What cleanlab lists, and what each lists once the labels are as they came."""
    context, cpu = RunContext(scratch / "features"), torch.device("cpu")
    plan = plan_training(parse_spec(job["spec"]), cpu, context, None, None)
    setup = task_named("classification").prepare(plan.spec, plan.manifest, cpu, context)
    everything = plan.manifest.of("train") + plan.manifest.of("val")
    samples, features = setup.analyser.features(setup.model).of(everything)
    names, classes = np.array([sample.name for sample in samples]), plan.manifest.classes
    given = np.array([classes.index(sample.target) for sample in samples])
    clean = np.array([classes.index(true.get(sample.name, sample.target)) for sample in samples])

    def by_cleanlab(labels: np.ndarray) -> set[str]:
        regression, inputs = (
            LogisticRegression(C=0.01, max_iter=300),
            scale(features.numpy().astype(float)),
        )
        probabilities = cross_val_predict(regression, inputs, labels, cv=5, method="predict_proba")
        return set(names[find_label_issues(labels, probabilities, n_jobs=1)])

    kept = true_class_probabilities(features, torch.from_numpy(clean), len(classes)).numpy()
    return {
        "cleanlab": by_cleanlab(given),
        "cleanlab, clean": by_cleanlab(clean),
        "Tercel, clean": set(names[1 - kept[np.arange(len(clean)), clean] >= SUSPECT_PROBABILITY]),
    }


def wrong_labels(stack: common.Stack, folder: Path, fields: dict, floors: tuple) -> dict[str, bool]:
    client, true = stack.client, mislabel(folder, np.random.default_rng(0))
    job = stack.finish({"dataset": {"path": str(folder)}, **fields})
    issues = list(client.label_issues(job["id"]))
    client.accept_suggestions(job["id"], 0)
    again = common.succeeded(client.wait(client.retrain(job["id"])["id"]))
    lists = {
        "Tercel": {i["sample"] for i in issues},
        **on_the_same_features(job, true, folder.parent),
    }
    shares = {}
    for name in ("Tercel", "cleanlab"):
        hits = len(lists[name] & true.keys())
        shares[name] = hits / max(1, len(lists[name])), hits / len(true)
        cells = len(lists[name]), *(f"{s:.3f}" for s in shares[name]), len(lists[f"{name}, clean"])
        print(f"| {name} |", " | ".join(map(str, cells)), "|")
    restored = sum(true.get(issue["sample"]) == issue["suggested"] for issue in issues)
    before, after = (each["metrics"]["test"]["accuracy"] for each in (job, again))
    print(
        f"{restored} of {len(true)} are put right. Test accuracy: {before:.4f}, then {after:.4f}."
    )
    return {
        "the listed labels are changed ones": shares["Tercel"][0] >= floors[0],
        "the changed labels are listed": shares["Tercel"][1] >= floors[1],
    }


def dark_slice(stack: common.Stack, folder: Path, model: str) -> dict[str, bool]:
    rng, images = np.random.default_rng(0), sorted(folder.glob("*/*"))
    for path in rng.choice(images, round(DARK_SHARE * len(images)), replace=False):
        Image.open(path).point(lambda value: value * DARKENING).save(path, "JPEG", quality=95)
    job = stack.finish({"kind": "evaluate", "model": model, "dataset": {"path": str(folder)}})
    named = job["review"]["weak_slices"]
    cases = list(stack.client.bad_cases(job["id"], include="all"))
    names, right = [c["sample"] for c in cases], [float(c["kind"] == "correct") for c in cases]
    traits = [look_of(np.mean(Image.open(folder / name), 2)) for name in names]
    alarms = sum(
        bool(weak_slices(names, traits, rng.permutation(right), "", job["classes"]))
        for _ in range(SHUFFLES)
    )
    print(*(weak["detail"] for weak in named), f"{alarms} of {SHUFFLES} shuffles name a slice.")
    return {
        "the dark images are named first": [weak["name"] for weak in named[:1]] == ["dark"],
        "shuffled results name next to none": alarms <= 0.02 * SHUFFLES,
    }


def missing_boxes(stack: common.Stack, folder: Path, fields: dict, floor: float) -> dict[str, bool]:
    rng, dataset, deleted = np.random.default_rng(0), {"path": str(folder)}, []
    for stem in (folder / "ImageSets/Main/train.txt").read_text().splitlines():
        tree = ElementTree.parse(path := folder / f"Annotations/{stem}.xml")
        for entry in (e for e in tree.findall("object") if rng.random() < CHANGED_SHARE):
            box = [float(entry.findtext(f"bndbox/{corner}")) for corner in CORNERS]
            deleted.append((stem, entry.findtext("name"), box))
            tree.getroot().remove(entry)
        tree.write(path)
    job = stack.finish({"dataset": dataset, **fields})
    issues = [i for i in stack.client.label_issues(job["id"]) if i["split"] == "train"]
    found = sum(
        any(
            box_iou(torch.tensor([box]), torch.tensor([issue["box"]])) >= 0.5
            for issue in issues
            if (Path(issue["sample"]).stem, issue["suggested"]) == (stem, label)
        )
        for stem, label, box in deleted
    )
    claim = f"{found} of {len(deleted)} deleted boxes are among {len(issues)} suggested in training"
    return {claim: found >= floor * len(deleted)}


def main() -> None:
    small = common.is_small(__doc__)
    with common.scratch() as folder:
        leaves, cells = folder / "mislabelled-leaves", folder / "unboxed-cells"
        if small:
            for seed, (split, count) in enumerate({"train": 50, "val": 8, "test": 40}.items()):
                draw_leaves(leaves / split, count, seed)
            draw_boxes(cells, "voc")
            classifier = {"train": {"epochs": 1, "image_size": 64, "max_steps_per_epoch": 1}}
            detector = {"network": TINY | {"width": 32}, "train": {"epochs": 6}}
        else:
            shutil.copytree(
                common.real_data("plantvillage-potato"), leaves, copy_function=shutil.copyfile
            )
            shutil.copytree(common.real_data("bccd"), cells, copy_function=shutil.copyfile)
            classifier, detector = (
                common.RESNET | {"train": {"max_minutes": minutes}} for minutes in (2, 5)
            )
        with common.fresh_stack(folder) as stack:
            checks = wrong_labels(stack, leaves, classifier, (0.5, 0.2) if small else (0.9, 0.8))
            checks |= dark_slice(stack, leaves / "test", leaves.name)
            checks |= missing_boxes(stack, cells, detector, 0.1 if small else 0.5)
    print(f"On {common.hardware()}.")
    common.conclude(checks)


if __name__ == "__main__":
    main()
