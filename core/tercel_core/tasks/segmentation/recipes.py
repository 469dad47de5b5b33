"""Published recipes, as presets of ordinary spec fields."""

RECIPES = {
    "synapse": {
        "network": {
            "backbone": "swin_tiny_patch4_window7_224",
            "dimensions": 2,
            "context_slices": 0,
            "frozen_stages": 0,
        },
        "train": {
            "image_size": 224,
            "batch_size": 24,
            "epochs": 150,
            "normalize": "ct",
            "window": [-125, 275],
            "optimizer": "sgd",
            "lr": 0.05,
            "momentum": 0.9,
            "weight_decay": 1e-4,
            "schedule": "polynomial",
            "warmup": 0,
            "clip_norm": 0,
            "cross_entropy_weight": 0.4,
            "dice_weight": 0.6,
            "foreground_share": 0,
            "preview_interval": 20,
            "augment": {
                "horizontal_flip": 0,
                "vertical_flip": 0,
                "quarter_turn": 0.5,
                "warp": 0.5,
                "rotation": 20,
                **dict.fromkeys(("zoom", "shift", "brightness", "contrast", "saturation"), 0),
            },
        },
    },
}
