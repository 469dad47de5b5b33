"""Whether the potato model knows what it does not know."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import conclude, is_small, real_data
from benchmarks.quality.cutouts import cut_out
from benchmarks.trained import Trained, trained
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch


def answers(at: Deployment, model: Trained, files: list[Path], mode: str) -> list[dict]:
    found = []
    for start in range(0, len(files), 64):
        sent = [("files", path.read_bytes()) for path in files[start : start + 64]]
        query = {"model": model.name, "mode": mode}
        found += at.call("POST", "/predict", params=query, files=sent).json()["predictions"]
    return found


def pasted(leaves: list[Path], scenes: list[Path], folder: Path) -> list[Path]:
    """Each leaf as large as it was, on an aquarium photo instead of the laboratory's grey."""
    for number, path in enumerate(leaves):
        leaf = cut_out(path)
        scene = Image.open(scenes[number % len(scenes)]).convert("RGB").resize(leaf.size)
        scene.paste(leaf, (0, 0), leaf)
        scene.save(folder / f"{number}.jpg", quality=90)
    return [folder / f"{number}.jpg" for number in range(len(leaves))]


def main() -> None:
    small, checks = is_small(__doc__), {}
    with scratch() as folder:
        model = trained("classification", folder, small)
        own, truths = [s.path for s in model.test], np.array([s.target for s in model.test])
        scenes = sorted(real_data("aquarium").glob("*/images/*"))[: 20 if small else None]
        sets = {"own": own, "aquarium": scenes, "pasted": pasted(own, scenes, folder)}
        with deployed("embedded", folder, workers=0) as at:
            model.serve_on(at)
            for mode in ("exact", "fast"):
                found = {name: answers(at, model, files, mode) for name, files in sets.items()}
                flagged = {n: np.mean([a["unfamiliar"] for a in found[n]]) for n in found}
                print(mode, "flags", {name: f"{share:.3f}" for name, share in flagged.items()})
                for name in ("own", "pasted"):
                    is_wrong = np.array([answer["label"] for answer in found[name]]) != truths
                    is_given = ~np.array([answer["abstain"] for answer in found[name]])
                    print(
                        f"  {name}: error {is_wrong.mean():.4f}; answers {is_given.mean():.3f}, of "
                        f"which {is_wrong[is_given].sum()} in {is_given.sum()} are wrong"
                    )
                checks[f"{mode} flags 90% of the aquarium"] = flagged["aquarium"] >= 0.9
                checks[f"{mode} flags few of its own"] = flagged["own"] <= (0.5 if small else 0.05)
    print({name: value for name, value in model.scores.items() if not isinstance(value, dict)})
    conclude(checks)


if __name__ == "__main__":
    main()
