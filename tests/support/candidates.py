"""A search as the service reports it: two closed-form fits, one too slow, and a long one."""

DINO, CONVNEXT = "vit_small_patch14_dinov2.lvd142m", "convnext_tiny.fb_in22k"


def candidate(name, backbones, first_step, accuracy, latency_ms, **fields):
    val = accuracy and {"loss": 1 - accuracy, "accuracy": accuracy}
    described = {"name": name, "architecture": "linear", "image_size": 224, "seconds": 12.0}
    outcome = {"val": val, "latency_ms": latency_ms, "is_too_slow": False, "chosen": False}
    where = {"backbone": backbones[0], "backbones": backbones, "first_step": first_step}
    return described | outcome | where | fields


CANDIDATES = [
    candidate("quick", ["resnet18.a1_in1k"], 0, 0.71, 9.42),
    candidate("frozen <b>", [DINO], 1, 0.86, 48.0, chosen=True),
    candidate("combined", [DINO, CONVNEXT], 2, None, 131.0, is_too_slow=True),
    candidate("fine-tuned", [CONVNEXT], 2, 0.84, 44.0, seconds=0.0),
]
HISTORY = [
    {"split": split, "step": step, "values": {"loss": 1.1 - accuracy, "accuracy": accuracy}}
    for step, accuracy in [(0, 0.71), (1, 0.86), (2, 0.7), (302, 0.79), (602, 0.83), (902, 0.84)]
    for split in ("train", "val")
]
PROGRESS = {
    **{"phase": "training", "epoch": 4, "epochs": 6, "step": 950, "steps": 1802},
    **{"fraction": 0.6, "phase_fraction": None, "eta_seconds": 70.0},
}
