"""The blood cells, with ResNet-18 for ten minutes: mAP inside and outside Tercel."""

from pathlib import Path
from xml.etree import ElementTree

from benchmarks import common
from testkit.drawn_boxes import draw_boxes
from testkit.reference_map import coco_scores
from testkit.tiny_jobs import TINY

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def voc_truth(path: Path) -> list[tuple]:
    return [
        (entry.findtext("name"), *(float(entry.findtext(f"bndbox/{corner}")) for corner in CORNERS))
        for entry in ElementTree.parse(path).findall("object")
    ]


def measure(folder: Path, fields: dict, floor: float) -> None:
    with common.fresh_stack(folder) as stack:
        job = stack.finish({"dataset": {"path": str(folder)}, **fields})
        images = [folder / row["sample"] for row in stack.client.samples(job["id"], "test")]
        answers = stack.client.predict(job["name"], images, min_score=0.001)["predictions"]
    truths = [voc_truth(folder / "Annotations" / f"{image.stem}.xml") for image in images]
    outside, _ = coco_scores(truths, [answer["boxes"] for answer in answers], job["classes"])
    test, val = job["metrics"]["test"], job["metrics"]["val"]
    print(
        f"{common.hardware()}: {job['progress']['step']} steps; validation mAP50 {val['map50']:.4f}"
    )
    print("findings:", {warning["code"]: warning["count"] for warning in job["warnings"]})
    common.conclude(
        {
            f"test mAP50 is {test['map50']:.4f}, and mAP {test['map']:.4f}": test["map50"] >= floor,
            f"pycocotools gives /predict's boxes {outside:.4f}": abs(outside - test["map"])
            <= 0.005,
        }
    )


def main() -> None:
    if not common.is_small(__doc__):
        measure(
            common.real_data("bccd"), common.RESNET | {"train": {"max_minutes": 10}}, floor=0.88
        )
    with common.scratch() as folder:
        draw_boxes(folder, "voc")
        measure(folder, {"network": TINY | {"width": 32}, "train": {"epochs": 6}}, floor=0.3)


if __name__ == "__main__":
    main()
