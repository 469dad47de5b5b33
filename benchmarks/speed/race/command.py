"""Runs the races, and writes their tables into docs/performance.md."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import common
from benchmarks.common import RESNET
from benchmarks.speed.race import equal_work, to_accuracy
from benchmarks.speed.race.problems import PROBLEMS, Problem
from benchmarks.speed.race.scripts import Detecting, Segmenting
from tercel.drawn_leaves import draw_leaves
from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_volumes
from testkit.programs import REPOSITORY
from testkit.tiny_jobs import TINY

PAGE = REPOSITORY / "docs/performance.md"


def write_table(part: str, table: str) -> None:
    """Between the page's two marks for this part."""
    start, end = f"<!-- {part} -->\n", f"<!-- /{part} -->"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}{table}\n{rest[rest.index(end) :]}")


def on_leaves() -> tuple[str, dict[str, bool]]:
    spec = {"dataset": {"path": str(common.real_data("plantvillage-potato"))}, **RESNET}
    return equal_work.compare(spec, steps=(10, 30), rounds=4)


def try_out() -> None:
    """Runs every script and loop on drawn data, to try them out. The times mean nothing."""

    def boxes(folder: Path) -> Path:
        draw_boxes(folder / "boxes", train=8)
        return folder / "boxes"

    problems = [
        Problem(
            "Boxes",
            boxes,
            Detecting,
            "map",
            (1e-3,),
            1,
            {"lightning": 0},
            fields={"network": TINY, "train": {"epochs": 1}},
        ),
        Problem(
            "Volumes",
            lambda folder: draw_volumes(folder / "volumes", 8),
            Segmenting,
            "dice",
            (1e-2,),
            1,
            {"lightning": 0},
            fields={"train": {"epochs": 1}},
        ),
    ]
    tables = [to_accuracy.race(problem, range(1))[0] for problem in problems]
    with common.scratch() as folder:
        draw_leaves(folder, 40)
        train = {"image_size": 32, "batch_size": 4, "epochs": 1000}
        spec = {"dataset": {"path": str(folder)}, "network": TINY, "train": train}
        tables.append(equal_work.compare(spec, steps=(10, 20), rounds=1)[0])
    print(*tables, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of equal_work, {', '.join(PROBLEMS)}; else all.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--try-out", action="store_true", help="Run briefly on drawn data; write nothing."
    )
    given = parser.parse_args()
    if given.try_out:
        try_out()
        return
    parts = {"equal_work": on_leaves}
    parts |= {
        name: partial(to_accuracy.race, p, range(given.seeds)) for name, p in PROBLEMS.items()
    }
    if unknown := set(given.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    checks = {}
    for part in given.parts or parts:
        table, found = parts[part]()
        print(table := f"On {common.hardware()}. {table}", flush=True)
        write_table(part, table)
        checks |= found
    common.conclude(checks)
