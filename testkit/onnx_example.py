"""Predicts with examples/onnx_predict.py, as a user without Tercel would."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from testkit.programs import REPOSITORY

MIN_SCORE = 0.001
# Runs the example where importing Tercel or PyTorch fails.
WITHOUT_TERCEL = (
    "import runpy, sys; sys.modules.update(dict.fromkeys(('tercel', 'tercel_core', 'torch'))); "
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


def array_in(path: Path) -> np.ndarray:
    is_volume = ".nii" in path.name
    return np.asarray(nibabel.load(path).dataobj if is_volume else Image.open(path))


def by_example(onnx: Path, files: list[Path], min_score: float = MIN_SCORE) -> list[dict]:
    script = REPOSITORY / "examples/onnx_predict.py"
    command = [
        sys.executable,
        "-c",
        WITHOUT_TERCEL,
        script,
        onnx,
        *files,
        f"--min-score={min_score}",
    ]
    lines = subprocess.check_output(command, cwd=onnx.parent).splitlines()
    answers = [json.loads(line) for line in lines]
    return [a | {"array": array_in(onnx.parent / a["mask"])} if "mask" in a else a for a in answers]
