"""Reads back what the trackers wrote."""

import json
import struct
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

from tests.support.servers import eventually

BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4


def wait_for_state(tercel, job_id, count, state):
    def reached():
        trackers = tercel.job(job_id)["trackers"]
        return [t["state"] for t in trackers.values()] == [state] * count and trackers

    return eventually(reached)


def wandb_records(folder):
    content = next(Path(folder).glob("*.wandb")).read_bytes()
    position, pending = HEADER, b""
    while position + HEADER <= len(content):
        if (room := BLOCK - position % BLOCK) < HEADER:
            position += room
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""


def wandb_values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def wandb_history(folder):
    return [wandb_values(r.history.item) for r in wandb_records(folder) if r.HasField("history")]


def tensorboard_events(folder):
    return EventAccumulator(str(folder), size_guidance={"images": 0, "scalars": 0}).Reload()
