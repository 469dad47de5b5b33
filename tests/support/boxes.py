"""Training on detection data without the service."""


def box_spec(folder, network=None, train=None, **top):
    return {
        "dataset": {"path": str(folder)},
        "network": {"backbone": "test_resnet", "pretrained": False, "width": 32, **(network or {})},
        "train": {"epochs": 40, "lr": 5e-3, **(train or {})},
        **top,
    }


def boxes_by_split(manifest):
    return {
        split: {s.path.stem: [tuple(box[:5]) for box in s.target.boxes] for s in manifest.of(split)}
        for split in ("train", "val", "test")
    }
