"""Checks a detection data set's images, boxes and clean partners."""

from dataclasses import replace

from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes, fit_to_images
from tercel_core.data.check import check_images, digest_of
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import TercelError
from tercel_core.files import fingerprint
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead


def checked(listed: Manifest[Boxes], context: Workspace) -> Manifest[Boxes]:
    manifest = fit_to_images(check_images(listed, context))
    threads = cpu_count() if any(sample.target.clean for sample in manifest.samples) else 0
    results = map_ahead(_with_checked_partner, manifest.samples, threads)
    samples = list(context.track("checking", results, len(manifest.samples)))
    pairs = zip(manifest.samples, samples, strict=True)
    return replace(manifest, samples=samples).noting(
        "unusable_clean_files",
        "Images whose clean partners are unreadable or of another size teach detection only",
        [old.name for old, new in pairs if old.target.clean and not new.target.clean],
        "Export each pair at one size.",
    )


def _with_checked_partner(sample: Sample[Boxes]) -> Sample[Boxes]:
    clean, digest = sample.target.clean, None
    try:
        if clean:
            digest, picture = digest_of(clean), read_picture(clean, at_least=1)
            clean = clean if (picture.height, picture.width) == sample.shape else None
    except TercelError:
        clean = None
    target_digest = fingerprint([sample.target.boxes, clean and digest])
    return replace(sample, target=replace(sample.target, clean=clean), target_digest=target_digest)
