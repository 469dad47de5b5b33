"""Published recipes, as presets of ordinary spec fields."""

RECIPES = {
    "plant-village": {
        "dataset": {"split": {"val": 0.15, "test": 0.15, "seed": 42}},
        "network": {"frozen_stages": 0, "head": "plain"},
        "train": {
            "image_size": 224,
            "normalize": "imagenet",
            "label_smoothing": 0,
            "class_balance": 0,
            "fit_head_first": False,
            "augment": {
                "horizontal_flip": 0.5,
                "vertical_flip": 0.3,
                "warp": 1,
                "rotation": 15,
                "zoom": 0,
                "shift": 0,
                "brightness": 0.2,
                "contrast": 0.2,
                "saturation": 0.2,
                "hue": 0.1,
                "blur": 0.3,
            },
        },
    },
}
