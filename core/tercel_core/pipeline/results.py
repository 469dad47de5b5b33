"""Keeps an evaluation's result for each sample, so that two versions can be compared on it."""

from pathlib import Path

from tercel_core.files import write_atomically
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.spec.serving import RESULTS_FILE, Results


def keep_results(results: Results, bundle: Path, output: Path) -> None:
    trained_on = BundleFile(bundle).digests("train")
    for row in results.samples:
        row.is_seen = row.digest in trained_on
    write_atomically(output / RESULTS_FILE, results.model_dump_json(exclude_defaults=True).encode())
