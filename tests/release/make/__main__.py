"""Makes the fixtures with the release. With commit 8b1e1b1 checked out at $R, run from the root:

    PYTHONPATH=$R/api:$R/client:$R/core:$R/migrations:$R/worker python -m tests.release.make

The fixtures stand for what users have stored, so they are never made anew to mend a failing test.
"""

import json
import lzma
import shutil
import subprocess
import tarfile
from pathlib import Path

import tercel_core
from tests.release.make.data import draw_all
from tests.release.make.home import make_home
from tests.release.make.notebooks import make_notebooks
from tests.release.make.public import describe_public
from tests.release.seeded import CASES, resolved_settings, save_seeded_weights, seeded_losses
from tests.release.stored import ARCHIVE, FIXTURES, MADE_IN

RELEASE = "8b1e1b1"
KEPT = ("data", "weights", "home/tercel.db", "home/store", "bundles", "backup.zip", "notebooks")


def require_release():
    folder = Path(tercel_core.__file__).parent
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True)
    if not commit.startswith(RELEASE):
        raise SystemExit(f"{folder} is not at commit {RELEASE}. Set PYTHONPATH.")


def record(**records):
    for name, value in records.items():
        text = json.dumps(value, indent=1)
        (FIXTURES / f"{name}.json.xz").write_bytes(lzma.compress(text.encode()))


def seeded_runs(folder):
    weights = shutil.copytree(folder / "weights", folder / "seeded/weights")
    save_seeded_weights("test_resnet", weights)
    runs = {}
    for case in CASES:
        places = folder / "data", weights, folder / "seeded" / case
        settings = resolved_settings(case, *places)
        runs[case] = {**settings, "losses": seeded_losses(case, settings, *places)}
    return runs


def pack(folder):
    """As one stream, in which the many copies of a model cost no more than one."""

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(ARCHIVE, "w:xz", preset=8) as archive:
        for name in KEPT:
            archive.add(folder / name, name, filter=anonymous)


if __name__ == "__main__":
    require_release()
    MADE_IN.mkdir()
    draw_all(MADE_IN)
    record(names=describe_public(), seeded=seeded_runs(MADE_IN), notebooks=make_notebooks(MADE_IN))
    record(**make_home(MADE_IN))
    pack(MADE_IN)
    shutil.rmtree(MADE_IN)
