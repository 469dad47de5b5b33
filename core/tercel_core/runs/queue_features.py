"""Computes the vectors that a data set's labelling queue lacks, for as long as it may."""

import time
from operator import attrgetter
from pathlib import Path

import numpy as np

from tercel_core.analysis.vector_file import VectorFile
from tercel_core.runs.reread import CheckedFiles
from tercel_core.tasks.whole_image.embedding import WIDTH, Embedder
from tercel_core.tasks.whole_image.head import by_turns

# So many of the files' own labels are enough for suggestions, and to know what is covered.
MOST_LABELLED = 1000
AT_A_TIME = 32


def embed(files: CheckedFiles, earlier: Path | None, target: Path, seconds: float) -> bool:
    """Returns whether none is left. Those of images that the data set has lost are dropped."""
    deadline, (manifest, found) = time.monotonic() + seconds, files.present()
    samples = sorted({s.digest: s for s in found.values()}.values(), key=lambda s: s.digest)
    pool = [sample for sample in samples if sample.target is None]
    training = [s for s in samples if s.target is not None and s.split == "train"]
    training = by_turns(training, attrgetter("stratum"))
    # In step, so that a part of the work is a fair sample of both.
    shares = [
        (n / len(part), s) for part in (pool, training[:MOST_LABELLED]) for n, s in enumerate(part)
    ]
    wanted = [sample for _, sample in sorted(shares, key=lambda pair: pair[0])]
    embedder, file = Embedder(manifest.intensity, files.context), VectorFile(earlier)
    file = file if file.maker == embedder.name else VectorFile(None)
    known = file.has([sample.digest for sample in wanted])
    due = [sample for sample, has in zip(wanted, known, strict=True) if not has]
    new: dict[str, np.ndarray] = {}
    starts = range(0, len(due), AT_A_TIME)
    for start in files.context.track("caching", starts, len(starts)):
        part = due[start : start + AT_A_TIME]
        new.update(zip((sample.digest for sample in part), embedder(part), strict=True))
        if time.monotonic() > deadline:
            break
    file.write_with(new, embedder.name, WIDTH, [sample.digest for sample in samples], target)
    return len(new) == len(due)
