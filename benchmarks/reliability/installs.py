"""A wheel, and the repository's git URL, each installed in a new environment, run every demo.

The small version installs only Tercel's own wheel, and borrows this environment's libraries.
"""

import os
import site
import subprocess
import sys

from benchmarks import common
from tercel.drawn_leaves import draw_leaves
from tercel_core.spec.tasks import schemas
from testkit.programs import REPOSITORY

PACKAGES = "tercel, tercel_api, tercel_core, tercel_migrations, tercel_worker"


def works(requirement: str, small: bool) -> bool:
    with common.scratch() as folder:
        python = folder / "venv/bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        install = [
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "--quiet",
            requirement,
        ]
        subprocess.run(install + ["--no-deps"] * small, check=True, cwd=folder)
        if (
            small
        ):  # A plain path entry does not run the .pth files there, so the checkout stays out.
            own = next((folder / "venv").glob("lib/*/site-packages"))
            (own / "borrowed.pth").write_text(site.getsitepackages()[0])
        environment = {**os.environ, "PYTHONPATH": "", "TMPDIR": str(folder)}
        where = f"import {PACKAGES}; print(*(p.__file__ for p in ({PACKAGES})))"
        files = subprocess.check_output(
            [python, "-c", where], cwd=folder, env=environment, text=True
        )
        draw_leaves(folder / "leaves", per_class=12)
        demos = [["leaves", "--max-minutes=0.1"]] if small else [["--task", t] for t in schemas()]
        command, options = [folder / "venv/bin/tercel", "demo"], {"cwd": folder, "env": environment}
        codes = [subprocess.run([*command, *demo], **options).returncode for demo in demos]
        return str(REPOSITORY) not in files and not any(codes)


def client_is_light() -> bool:
    with common.scratch() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip, environment = folder / "bin/pip", {**os.environ, "PYTHONPATH": ""}
        subprocess.run([pip, "install", "--quiet", REPOSITORY / "client"], check=True)
        ran = subprocess.run([folder / "bin/tercel", "--help"], env=environment)
        return ran.returncode == 0 and not any(folder.glob("lib/*/site-packages/torch"))


def main() -> None:
    small = common.is_small(__doc__)
    with common.scratch() as dist:
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", dist]
        subprocess.run(build, check=True, cwd=REPOSITORY)
        checks = {"the wheel runs the demos": works(str(next(dist.glob("*.whl"))), small)}
    if not small:
        checks["the git URL runs the demos"] = works(f"git+file://{REPOSITORY}", small)
        checks["the client installs without torch"] = client_is_light()
    common.conclude(checks)


if __name__ == "__main__":
    main()
