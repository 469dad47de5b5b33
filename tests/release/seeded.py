"""Short seeded runs, which the release and today's code both take. Only public names are used."""

from contextlib import suppress

from tercel_core.context import RunContext

STEPS = 5
RESNET = {"backbone": "test_resnet", "pretrained": False}
PRETRAINED = {"backbone": "test_resnet", "pretrained": True}
EFFICIENT = {"backbone": "test_efficientnet", "pretrained": True}
# The data set, `network` and `train` of each run.
CASES = {
    "classification": ("leaves", RESNET, {}),
    "classification, pretrained": ("leaves", PRETRAINED, {"image_size": 32}),
    "classification, not a resnet": ("leaves", EFFICIENT, {"image_size": 32}),
    "detection": ("boxes", RESNET, {"image_size": 64}),
    "detection, pretrained": ("boxes", PRETRAINED, {"image_size": 64}),
    "detection, not a resnet": ("boxes", EFFICIENT, {"image_size": 64}),
    "detection, dehazing": ("boxes", RESNET, {"image_size": 64, "dehaze_weight": 0.1}),
    "segmentation, light_unet": ("masks", {"backbone": "light_unet"}, {}),
    "segmentation, encoder": ("masks", PRETRAINED, {}),
}


class Enough(Exception):
    pass


def save_seeded_weights(backbone, folder):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    options = {"zero_init_last": False} if backbone == "test_resnet" else {}
    weights = timm.create_model(backbone, num_classes=0, **options).state_dict()
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / f"{backbone}.safetensors")


def short_spec(data, network, train):
    """Each epoch is one step, so that each step's loss is reported."""
    length = {"epochs": STEPS, "max_steps_per_epoch": 1, "eval_interval": STEPS}
    train = {**length, "precision": "fp32", **train}
    return {"dataset": {"path": str(data)}, "network": network, "train": train}


def cpu_context(output, listener, weights):
    return RunContext(output, listener, weights=weights, device="cpu", exports=False)


def losses_in(events):
    rows = (event for event in events if event.type == "metrics")
    return {f"{row.split} {row.step}": row.values["loss"] for row in rows if "loss" in row.values}


def events_until(is_last, spec, weights, output):
    from tercel_core.runs.train import train

    events = []

    def listen(event):
        events.append(event)
        if is_last(event):
            raise Enough

    with suppress(Enough):
        train(spec, cpu_context(output, listen, weights))
    return events


def resolved_settings(case, data, weights, output):
    name, *parts = CASES[case]
    spec = short_spec(data / name, *parts)
    resolved = events_until(lambda event: event.type == "resolved", spec, weights, output)[-1].spec
    del resolved["train"]["loader_workers"]  # It follows the machine's cores.
    return {"network": resolved["network"], "train": resolved["train"]}


def seeded_losses(case, settings, data, weights, output):
    """The run is left after its last validation, before its closing checks."""

    def is_last(event):
        return event.type == "metrics" and (event.split, event.step) == ("val", STEPS)

    spec = {"dataset": {"path": str(data / CASES[case][0])}, **settings}
    return losses_in(events_until(is_last, spec, weights, output))
