"""Shortens the start of Tercel's own processes that need torch, by about a second."""

import gc
import importlib
import sys


def load_torch_and_timm() -> None:
    """Call it before anything else imports timm."""
    gc.disable()  # Imports make little garbage, and collecting takes a seventh of their time.
    # timm imports wandb where it can, for a feature that Tercel does not use.
    sys.modules["wandb"] = None  # type: ignore[assignment]
    importlib.import_module("timm")
    del sys.modules["wandb"]
    gc.freeze()
    gc.enable()
