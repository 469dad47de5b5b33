"""A prediction run: a model over every image and video of an unlabelled data set, into files."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.decoding.cases import Case
from tercel_core.data.decoding.volumes import without_data_files
from tercel_core.data.sources.opening import open_source
from tercel_core.data.walk import File
from tercel_core.engine.precision import choose_device
from tercel_core.errors import InvalidInput, listing
from tercel_core.inference.predictor import Predictor
from tercel_core.inference.writers import write_answers
from tercel_core.pipeline.growth import added_files
from tercel_core.runs.videos import Videos
from tercel_core.spec.dataset import VIDEO
from tercel_core.spec.events import Warned
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.predictions import BatchOutput, FailedPrediction, ImageAnswer
from tercel_core.spec.results import Finding
from tercel_core.spec.tasks import schema_of

FILES_AT_ONCE = 16


def files_to_predict(spec: JobSpec, context: RunContext) -> list[File]:
    own = open_source(spec.dataset, context).contents(needs_labels=False).files
    files = [*own, *added_files(spec.dataset, context)]
    if images := [file for file in files if not file.is_document and file.path.is_file()]:
        return without_data_files(images)
    raise InvalidInput("empty_dataset", "The data set holds no images. Check its path.")


def predict_all(spec: JobSpec | dict[str, Any], bundle: Path, context: RunContext) -> BatchOutput:
    """The output's `files` are paths in the context's folder."""
    spec = parse_spec(spec)
    files = files_to_predict(spec, context)
    predictor = Predictor(bundle, str(choose_device(context.device)))
    videos, images = Videos(spec, predictor, context), [f for f in files if not is_video(f)]
    videos.predict([file for file in files if is_video(file)])
    answers = chain(
        videos.failures, answers_for(cases_of(images, predictor), spec, predictor, context)
    )
    model, runtime = predictor.model, predictor.runtime(spec.mode or "exact").name
    output = write_output(answers, model.task, model.classes, runtime, context, videos.frames)
    output.files += videos.files
    return output


def is_video(file: File) -> bool:
    return bool(VIDEO.search(file.suffix))


def cases_of(files: list[File], predictor: Predictor) -> list[Case]:
    return predictor.model.cases([(file.name, file.path) for file in files])


def answers_for(
    cases: list[Case], spec: JobSpec, predictor: Predictor, context: RunContext
) -> Iterator[ImageAnswer | FailedPrediction]:
    size = min(FILES_AT_ONCE, predictor.model.batch_size)
    chunks = [cases[start : start + size] for start in range(0, len(cases), size)]
    for chunk in context.track("predicting", chunks, len(chunks)):
        yield from predictor.predict_cases(chunk, spec.min_score, spec.mode or "exact")


def write_output(
    answers: Iterable[ImageAnswer | FailedPrediction],
    task: str,
    classes: list[str],
    runtime: str,
    context: RunContext,
    frames: int = 0,
) -> BatchOutput:
    failures, predicted = dict[str, str](), 0

    def readable() -> Iterator[ImageAnswer]:
        nonlocal predicted
        for answer in answers:
            if isinstance(answer, FailedPrediction):
                failures[answer.filename] = answer.error.detail
            else:
                predicted += 1
                yield answer

    written = write_answers(readable(), schema_of(task).target, classes, context.output)
    reasons = listing(failures.values(), most=3)
    if not predicted:
        while written:
            (context.output / written.pop()).unlink()
    if not (predicted or frames):
        raise InvalidInput("empty_dataset", f"No file of the data set can be read. {reasons}")
    if failures:
        what = "Files that cannot be read are left out"
        context.emit(
            Warned(warning=Finding.about("unreadable_files", what, list(failures), reasons))
        )
    counts = {"predicted": predicted, "failed": len(failures), "frames": frames}
    return BatchOutput(files=written, runtime=runtime, **counts)
