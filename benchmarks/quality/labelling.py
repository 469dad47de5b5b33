"""What the labelling queue's choices are worth, beside random ones, on the real test split.

The training labels are hidden, and the queue is answered from them over HTTP. Either way three
labels in ten go to validation and test. The rest fit the default job's frozen candidate.
"""

import random
import time
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.common import Stack, conclude, fresh_stack, real_data
from tercel_core.backbones.published import CONVNEXT, DINO_SMALL
from tercel_core.context import RunContext
from tercel_core.runs.train import plan_training
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.registry import task_named
from testkit.environment import scratch

SEEDS, PAGE = range(3), 20
# The numbers of labels that are scored.
CURVES = {"groceries": (100, 200, 300, 400, 600), "plantvillage-potato": (20, 40, 60, 100, 200)}
RARE = "Potato___healthy"
FROZEN = {
    "network": {
        "architecture": "probe",
        "backbone": DINO_SMALL,
        "settings": {"more_backbones": [CONVNEXT]},
    },
    "train": {"image_size": 168},
}


class FrozenCandidate:
    def __init__(self, folder: Path, context: RunContext) -> None:
        spec, cpu = parse_spec({"dataset": {"path": str(folder)}, **FROZEN}), torch.device("cpu")
        plan = plan_training(spec, cpu, context, None, None)
        setup = task_named("classification").prepare(plan.spec, plan.manifest, cpu, context)
        self.classes, self._network = plan.manifest.classes, setup.model.network
        self._stored, self._test = setup.workload.features, plan.manifest.of("test")
        self._samples = {s.name.partition("/")[2]: s for s in plan.manifest.of("train")}

    def accuracy(self, labelled: list[tuple[str, str]]) -> float:
        """Of the head that these names, each with its split, would give."""
        train, val = (
            self._rows([self._samples[name] for name, its in labelled if its == split])
            for split in ("train", "val")
        )
        with torch.no_grad():
            self._network.fit_head(train, torch.ones(len(train[1])), val)
            features, truth = self._rows(self._test)
            return float((self._network.classify(features).argmax(1) == truth).float().mean())

    def _rows(self, samples: list) -> tuple[torch.Tensor, torch.Tensor]:
        labels = [self.classes.index(sample.target) for sample in samples]
        return self._stored.of(samples)[1], torch.tensor(labels)


def labelled(
    stack: Stack, folder: Path, seed: int, count: int, at_random: bool
) -> list[tuple[str, str]]:
    """Each name with its split, in the order of labelling. Only this reads the folders' names."""
    client, classes = stack.client, sorted(path.name for path in folder.iterdir() if path.is_dir())
    source = {"path": str(folder), "labelled": False, "split": {"seed": seed}}
    dataset = client.add_dataset(source | {"task": "classification", "classes": classes})["id"]
    client.dataset(dataset, wait=True)
    shuffled, found = [sample["sample"] for sample in client.dataset_samples(dataset)], []
    random.Random(seed).shuffle(shuffled)
    while len(found) < count:
        if at_random:
            names = shuffled[len(found) : len(found) + PAGE]
        else:
            page = client.queue(dataset, PAGE, wait=60)
            known = page["with_features"] + page["near_twins"] + len(found)
            if not page["is_current"] or known < len(shuffled):
                time.sleep(5)  # Or the result would depend on the machine's speed.
                continue
            names = [item["sample"] for item in page["items"]]
        decisions = [
            {"sample": n, "action": "relabel", "label": n.partition("/")[0]} for n in names
        ]
        found += [
            (c["sample"], c["split"]) for c in client.correct(dataset, decisions)["corrections"]
        ]
    client.delete_dataset(dataset)
    return found


def main() -> None:
    checks = {}
    for name, counts in CURVES.items():
        folder = real_data(name)
        with fresh_stack(folder) as stack, scratch() as output:
            runs = {
                way: [
                    labelled(stack, folder / "train", s, counts[-1], way == "random") for s in SEEDS
                ]
                for way in ("queue", "random")
            }
            candidate = FrozenCandidate(folder, RunContext(output, cache=stack.home / "cache"))
            curves = {}
            for way, own in runs.items():
                scores = {n: [candidate.accuracy(run[:n]) for run in own] for n in counts}
                curves[way] = {count: fmean(each) for count, each in scores.items()}
                shown = (
                    f"{n}: {fmean(s):.3f} ({min(s):.3f} to {max(s):.3f})" for n, s in scores.items()
                )
                print(f"{name}, {way}:", "; ".join(shown), flush=True)
        if name == "groceries":
            checks["400 queued labels match 600 random"] = (
                curves["queue"][400] >= curves["random"][600]
            )
        else:
            places = [
                next(n for n, (s, _) in enumerate(run, 1) if s.startswith(RARE))
                for run in runs["queue"]
            ]
            checks[f"the rare class is among the first 20 (at {places})"] = max(places) <= 20
    conclude(checks)


if __name__ == "__main__":
    main()
