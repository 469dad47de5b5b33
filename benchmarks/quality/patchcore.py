"""anomalib's PatchCore beside a default anomaly job, on the same split and cores.

Each is timed from its files to a score for every test image. PatchCore has its defaults, except
that it keeps a hundredth of the patches, as the default tenth takes ten times as long to choose.
"""

import argparse
import time
from pathlib import Path

import torch
from sklearn.metrics import roc_auc_score
from torchvision.io import ImageReadMode, decode_image

from benchmarks import common
from benchmarks.quality.defaults import followed

MINUTES, BATCH = 5, 8


@torch.no_grad()
def patchcore(training: list[Path], testing: list[Path], share: float) -> tuple[float, float]:
    """Its AUROC, and its seconds."""
    from anomalib.models import Patchcore

    torch.manual_seed(0)
    module = Patchcore(coreset_sampling_ratio=share, visualizer=False)
    transform, began = module.pre_processor.transform, time.monotonic()

    def batches(paths: list[Path]):
        for start in range(0, len(paths), BATCH):
            images = (
                decode_image(str(p), ImageReadMode.RGB) / 255 for p in paths[start : start + BATCH]
            )
            yield torch.stack([transform(image) for image in images])

    module.model.training = True  # Its backbone stays in evaluation mode, as in anomalib's loop.
    for images in batches(training):
        module.model(images)
    module.fit()
    module.eval()
    scores = torch.cat([module.model(images).pred_score for images in batches(testing)])
    auroc = roc_auc_score([path.parent.name != "good" for path in testing], scores)
    return auroc, time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=0.01, help="Of the patches that it keeps.")
    share, folder = parser.parse_args().share, common.real_data("magnetic-tiles")
    with common.fresh_stack(folder) as stack:
        spec = {"dataset": {"path": str(folder)}, "train": {"max_minutes": MINUTES}}
        job, times = followed(stack, stack.client.submit(spec))
        splits = [
            [folder / row["sample"] for row in stack.client.samples(job["id"], split)]
            for split in ("train", "test")
        ]
    ours, (theirs, seconds) = job["metrics"]["test"]["auroc"], patchcore(*splits, share)
    print(f"On {common.hardware()}. Tercel publishes after {times['published']:.0f} s.")
    common.conclude({
        f"AUROC {ours:.4f}, against PatchCore's {theirs:.4f}": ours >= theirs,
        f"{times['end']:.0f} s, against PatchCore's {seconds:.0f} s": times["end"] <= seconds,
    })  # fmt: skip


if __name__ == "__main__":
    main()
