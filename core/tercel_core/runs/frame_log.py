"""The answers for one video's frames so far, in small files that a later attempt goes on from."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tercel_core.analysis.answers import Answer
from tercel_core.files import write_atomically

FOLDER = "checkpoints/frames"
# A worker that finds this gives the folder to the next attempt.
BEGUN = f"{FOLDER}/begun"


class Row(NamedTuple):
    frame: int
    seconds: float
    answer: Answer


class FrameLog:
    def __init__(self, output: Path, key: str) -> None:
        """`key` stands for the video, the model and all else that the answers depend on."""
        self._folder = output / FOLDER / key
        write_atomically(output / BEGUN, b"")
        self.count = self.next_frame = 0
        for row in self.rows():
            self.count, self.next_frame = self.count + 1, row.frame + 1

    def add(self, rows: list[Row]) -> None:
        if rows:
            lines = "".join(f"{json.dumps(row)}\n" for row in rows)
            write_atomically(self._folder / f"{self.count}.jsonl", lines.encode())
            self.count, self.next_frame = self.count + len(rows), rows[-1].frame + 1

    def rows(self) -> Iterator[Row]:
        """Each file is named for the rows before it, so one that follows a lost one is not read."""
        count = 0
        while (path := self._folder / f"{count}.jsonl").exists():
            with path.open() as file:
                for line in file:
                    count += 1
                    yield Row(*json.loads(line))
