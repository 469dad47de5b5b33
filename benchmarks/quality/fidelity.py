"""What is served and what is exported score as the job's test did, computed outside Tercel."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import conclude, is_small
from benchmarks.trained import Trained, trained
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch
from testkit.onnx_example import MIN_SCORE, array_in, by_example
from testkit.reference_dice import mask_of, mean_dice
from testkit.reference_map import coco_scores

METRICS = {"classification": "accuracy", "segmentation": "dice", "detection": "map"}
TOLERANCE = 0.002


def score(model: Trained, answers: list[dict]) -> float:
    targets = [sample.target for sample in model.test]
    if model.name == "classification":
        return np.mean([a["label"] == target for a, target in zip(answers, targets, strict=True)])
    if model.name == "segmentation":
        masks = [answer["array"] if "array" in answer else mask_of(answer) for answer in answers]
        return mean_dice(masks, [array_in(t.pair.mask) for t in targets], len(model.classes))
    truths = [[tuple(box[:5]) for box in target.boxes] for target in targets]
    return coco_scores(truths, [answer["boxes"] for answer in answers], model.classes)[0]


def each_way(at: Deployment, model: Trained, folder: Path) -> dict[str, list[dict]]:
    def predict(paths: list[Path], mode: str = "exact") -> list[dict]:
        query = {"model": model.name, "min_score": MIN_SCORE, "mode": mode}
        sent = [("files", (path.name, path.read_bytes())) for path in paths]
        return at.call("POST", "/predict", params=query, files=sent).json()["predictions"]

    files, version = [sample.path for sample in model.test], model.serve_on(at)["version"]
    exported = at.call("GET", f"/models/{model.name}/versions/{version}/export?format=onnx")
    (folder / "model.onnx").write_bytes(exported.content)
    with ThreadPoolExecutor(16) as pool:
        at_once = [answer for (answer,) in pool.map(predict, ([path] for path in files))]
    return {
        "alone": [predict([path])[0] for path in files],
        "16 clients": at_once,
        "one request": predict(files),
        "ONNX": by_example(folder / "model.onnx", files),
        "fast": predict(files, "fast"),
    }


def main() -> None:
    small, checks = is_small(__doc__), {}
    with scratch() as folder:
        models = [trained(name, folder, small) for name in METRICS]
        with deployed("embedded", folder, workers=0) as at:
            for model in models:
                ways, promised = each_way(at, model, folder), model.scores[METRICS[model.name]]
                scores = {way: score(model, answers) for way, answers in ways.items()}
                print(
                    model.name,
                    f"job {promised:.4f}",
                    *(f"{w} {s:.4f}" for w, s in scores.items()),
                    sep="; ",
                )
                del ways["fast"], scores["fast"]
                labels = {tuple(a.get("label") for a in answers) for answers in ways.values()}
                is_close = max(abs(value - promised) for value in scores.values()) <= TOLERANCE
                checks[f"{model.name} is reproduced"] = is_close and len(labels) == 1
    conclude(checks)


if __name__ == "__main__":
    main()
