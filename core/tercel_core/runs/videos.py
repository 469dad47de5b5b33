"""The part of a prediction run that answers for the frames of videos."""

import json
import math
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from tercel_core.context import RunContext
from tercel_core.data.decoding.video import Video, writing
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, TooLarge
from tercel_core.files import atomic_path, fingerprint
from tercel_core.inference.answer_tables import TABLES
from tercel_core.inference.predictor import Predictor
from tercel_core.runs.frame_log import FOLDER, FrameLog, Row
from tercel_core.spec.job import JobSpec, name_from_folder
from tercel_core.spec.predictions import FailedPrediction
from tercel_core.spec.results import Notice
from tercel_core.spec.tasks import schema_of
from tercel_core.spreadsheet import BYTE_ORDER_MARK, csv_line
from tercel_core.tasks.answer_drawing import draw_answer

FRAMES_AT_ONCE, MOST_UNSAVED = 8, 200
# They are large, and only a drawn copy needs them.
PICTURES = ("mask_png", "heat_png")


@dataclass
class Videos:
    spec: JobSpec
    predictor: Predictor
    context: RunContext
    files: list[str] = field(default_factory=list)
    frames: int = 0
    failures: list[FailedPrediction] = field(default_factory=list)

    def predict(self, videos: list[File]) -> None:
        logs = {}
        for file in videos:
            try:
                logs[file] = self._answered(file)
            except (InvalidInput, TooLarge) as error:
                notice = Notice(code=error.code, detail=f"{file.name}: {error.detail}.")
                self.failures.append(FailedPrediction(filename=file.name, error=notice))
        if logs:
            self._write_table(logs)
        for file, log in logs.items() if self.spec.draw else ():
            self._draw(file, log)
        shutil.rmtree(self.context.output / FOLDER, ignore_errors=True)

    def _answered(self, file: File) -> FrameLog:
        spec, context, facts = self.spec, self.context, file.path.stat()
        asked = [spec.frames_per_second, spec.min_score, spec.mode, spec.draw]
        key = [file.name, facts.st_size, self.predictor.fingerprint, asked]
        video = Video(file.path, spec.frames_per_second)
        log = FrameLog(context.output, fingerprint([*key, _ends_of(file.path)]))
        due = max(1, math.ceil(video.stated_seconds * video.rate) - log.count)
        unsaved, saved_at = list[Row](), time.monotonic()
        for row in context.track("predicting", self._rows(video, log.next_frame), due):
            unsaved.append(row)
            if (
                len(unsaved) == MOST_UNSAVED
                or time.monotonic() - saved_at > context.checkpoint_seconds
            ):
                log.add(unsaved)
                context.report("predicting", step=self.frames + log.count)
                unsaved, saved_at = [], time.monotonic()
        log.add(unsaved)
        if not log.count:
            raise InvalidInput("unreadable_video", "none of its frames can be decoded")
        if video.is_cut_short:
            context.warn(
                "video_cut_short",
                f"{file.name} could be read for {video.read_seconds:.1f} of its "
                f"{video.stated_seconds:.1f} seconds. If it is damaged, copy it again.",
            )
        self.frames += log.count
        return log

    def _rows(self, video: Video, first: int) -> Iterator[Row]:
        spec, frames = self.spec, video.frames(first)
        while batch := [(f.number, f.seconds, f.as_file()) for f in islice(frames, FRAMES_AT_ONCE)]:
            named = [(f"frame {number}", content) for number, _, content in batch]
            answers = self.predictor.predict(named, spec.min_score, spec.mode or "exact")
            for (number, seconds, _), answer in zip(batch, answers, strict=True):
                if isinstance(answer, FailedPrediction):
                    raise InvalidInput(answer.error.code, answer.error.detail.rstrip("."))
                fields = answer.model_dump(mode="json")
                spared = {name: "" for name in PICTURES if name in fields and not spec.draw}
                yield Row(number, seconds, fields | spared)

    def _write_table(self, logs: dict[File, FrameLog]) -> None:
        schema = schema_of(self.predictor.model.task)
        table = TABLES.get(schema.target)
        header, cells_of = table(self.predictor.model.classes) if table else ((), None)
        self.files.append(name := "frames.csv" if table else "frames.jsonl")
        with (
            atomic_path(self.context.output / name) as path,
            path.open("w", encoding="utf-8", newline="") as file,
        ):
            if table:
                file.write(BYTE_ORDER_MARK + csv_line(["filename", "frame", "seconds", *header]))
            for video, row in ((video, row) for video, log in logs.items() for row in log.rows()):
                where = {"filename": video.name, "frame": row.frame, "seconds": row.seconds}
                if cells_of:
                    rows = cells_of(schema.answer.model_validate(row.answer))
                    file.writelines(csv_line([*where.values(), *cells]) for cells in rows)
                else:
                    print(json.dumps(row.answer | where), file=file)

    def _draw(self, file: File, log: FrameLog) -> None:
        stem = name_from_folder(Path(file.parts[-1]).stem)[:50]
        self.files.append(name := f"drawn/{len(self.files)}-{stem}.mp4")
        video = Video(file.path, self.spec.frames_per_second)
        # The writer goes by the ending.
        hidden, pairs = (
            self.context.output / ".drawn.mp4",
            zip(video.frames(), log.rows(), strict=False),
        )
        with writing(hidden, video.rate) as add:
            for frame, row in self.context.track("predicting", pairs, log.count):
                add(np.asarray(draw_answer(Image.fromarray(frame.pixels[..., ::-1]), row.answer)))
        with atomic_path(self.context.output / name) as path:
            hidden.replace(path)


def _ends_of(path: Path) -> str:
    """Tells a replaced file from a copy of the same one, whose time differs on another worker."""
    with path.open("rb") as file:
        start = file.read(2**16)
        file.seek(max(0, path.stat().st_size - 2**16))
        return fingerprint((start + file.read()).hex())
