"""Published recipes, as presets of ordinary spec fields."""

RECIPES = {
    "dehaze-detect": {
        "network": {"frozen_stages": 0},
        "train": {
            "image_size": 640,
            "batch_size": 16,
            "epochs": 300,
            "frozen_share": 1 / 3,
            "dehaze_weight": 0.1,
            "optimizer": "sgd",
            "lr": 0.0025,
            "momentum": 0.937,
            "nesterov": True,
            "weight_decay": 5e-4,
            "schedule": "cosine",
            "warmup": 0.01,
            "final_lr": 0.01,
            "ema_decay": 0.9999,
            "ema_warmup": 2000,
            "class_balance": 0,
            "checkpoint_interval": 10,
            "preview_interval": 100,
        },
    },
}
