"""The TensorBoard tracker. It writes the protocol itself, which spares loading torch again."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto

from tercel_core.errors import Unavailable
from tercel_worker.trackers.base import TrackedJob

SEND_SECONDS = 30


class TensorBoardTracker:
    def __init__(self, job: TrackedJob) -> None:
        key = f"{job.key}/tensorboard"
        self.location = job.store.location(key)
        self._writer = EventFileWriter(str(job.store.path(key)), flush_secs=2)
        self._send, self._sent_at = job.store.sender(key), time.monotonic()
        self._step = 0

    def configure(self, spec: dict[str, Any]) -> None:
        self._text("spec", json.dumps(spec, indent=2, ensure_ascii=False), self._step)

    def resume(self, step: int) -> None:
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, values: dict[str, float], step: int) -> None:
        self._step = step
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step, summary=Summary(value=entries))

    def pictures(self, name: str, pictures: list[tuple[Path, str]], step: int) -> None:
        captions = []
        for rank, (path, caption) in enumerate(pictures, 1):
            with Image.open(path) as picture:
                width, height = picture.size
            image = Summary.Image(
                width=width, height=height, encoded_image_string=path.read_bytes()
            )
            entry = Summary.Value(tag=f"{name}/{rank:02}", image=image)
            self._write(step, summary=Summary(value=[entry]))
            captions.append(f"{rank:02} {caption}")
        self._text(f"{name}/captions", "\n".join(captions), step)

    def table(self, name: str, header: list[str], rows: list[list[Any]], step: int) -> None:
        lines = [["" if cell is None else str(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        self._text(name, "\n".join("  ".join(map(str.ljust, row, widths)) for row in lines), step)

    def keep_model(self, fetch: Callable[[], Path]) -> None:
        pass

    def finish(self, succeeded: bool) -> None:
        self._writer.close()
        self._send()

    def _text(self, tag: str, text: str, step: int) -> None:
        # TensorBoard renders Markdown; in an indented block, users' names stay text.
        block = "\n".join(f"    {line}" for line in re.split(r"[\r\n]+", text))
        metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
        entry = Summary.Value(tag=tag, metadata=metadata, tensor=make_tensor_proto(block))
        self._write(step, summary=Summary(value=[entry]))

    def _write(self, step: int, **content: Any) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, **content))
        if time.monotonic() - self._sent_at > SEND_SECONDS:
            self._sent_at = time.monotonic()
            with suppress(Unavailable):
                self._send()
