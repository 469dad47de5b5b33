"""A prediction run in parts, which any workers make and one then joins."""

import heapq
import json
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path

from tercel_core.context import RunContext
from tercel_core.engine.precision import choose_device
from tercel_core.files import atomic_path
from tercel_core.inference.predictor import Predictor
from tercel_core.runs.batch import answers_for, cases_of, files_to_predict, write_output
from tercel_core.spec.job import JobSpec
from tercel_core.spec.predictions import BatchOutput, FailedPrediction, ImageAnswer
from tercel_core.spec.tasks import schema_of

# Among the checkpoints, so that it is removed once the parent has succeeded.
SHARD_FILE = "checkpoints/answers.jsonl"


def predict_shard(
    spec: JobSpec, bundle: Path, context: RunContext, number: int, count: int
) -> None:
    """A file's shard goes by its name, so none is lost or doubled if the folder changes."""
    predictor = Predictor(bundle, str(choose_device(context.device)))
    cases = enumerate(cases_of(files_to_predict(spec, context), predictor))
    own = {at: c for at, c in cases if zlib.crc32(ascii(c.names[0]).encode()) % count == number}
    model, runtime = predictor.model, predictor.runtime(spec.mode or "exact").name
    answers = answers_for(list(own.values()), spec, predictor, context)
    head = {"task": model.task, "classes": model.classes, "runtime": runtime, "answers": len(own)}
    with atomic_path(context.output / SHARD_FILE) as path, path.open("w") as file:
        print(json.dumps(head), file=file)
        for position, answer in zip(own, answers, strict=True):
            print(json.dumps([position, answer.model_dump(mode="json")]), file=file)


def join_shards(shards: list[Path], context: RunContext) -> BatchOutput:
    """Into the files that one run would have written, in the same order."""
    with ExitStack() as stack:
        files = [stack.enter_context(path.open()) for path in shards]
        heads = [json.loads(next(file)) for file in files]
        lines = heapq.merge(*(map(json.loads, file) for file in files), key=itemgetter(0))
        task, classes = heads[0]["task"], heads[0]["classes"]
        total = sum(head["answers"] for head in heads)

        def answers() -> Iterator[ImageAnswer | FailedPrediction]:
            for _, fields in context.track("predicting", lines, total):
                kind = FailedPrediction if "error" in fields else schema_of(task).answer
                yield kind.model_validate(fields)

        runtimes = ", ".join(sorted({head["runtime"] for head in heads}))
        return write_output(answers(), task, classes, runtimes, context)
