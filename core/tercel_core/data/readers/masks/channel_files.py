"""Cases with a file for each channel, as in nnU-Net's and BraTS's layouts."""

from collections import Counter, defaultdict
from dataclasses import replace

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.decoding.channels import channel_of
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.dataset_json import legend_files
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.mask_folders import (
    has_mask_words,
    named_as_masks,
    read_mask_folders,
)
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

# By the name that a case would have as one file: its files, by channel.
Cases = dict[str, dict[str, File]]
# More numbered files than this are the frames of a video, or a camera's photos.
MOST_CHANNELS = 64
EXPECTED = "Name them a_0000.nrrd, a_0001.nrrd or a_t1.nrrd, a_t2.nrrd, with a_seg.nrrd."


def claim_channel_files(files: Inventory, _: DatasetSpec) -> Claim | None:
    cases = files.once(_cases)
    kinds = {tuple(sorted(channels)) for channels in cases.values()}
    is_nifti = all(name.lower().endswith((".nii", ".nii.gz")) for name in cases)
    # Mask folders include nnU-Net's layout, with one channel or in NIfTI.
    is_plain = len(kinds) == 1 and min(kinds)[0].isdecimal() and (is_nifti or not min(kinds)[1:])
    return Claim(named_as_masks(files) + legend_files(files)) if cases and not is_plain else None


def _cases(files: Inventory) -> Cases:
    """Files named like channels count as such only where the case as a whole has a mask."""
    named: Cases = defaultdict(dict)
    for file in files.images if files.once(has_mask_words) else ():
        if found := channel_of(file.parts[-1]):
            case = found[0] if found[0][0] != "." else f"image{found[0]}"
            named["/".join((*file.parts[:-1], case))][found[1]] = file
    cases = {
        name: channels
        for name, channels in named.items()
        if len(channels) <= MOST_CHANNELS and ("0000" in channels or not min(channels).isdecimal())
    }
    if not cases:
        return {}
    taken = {file.name for file in files}
    cases = {name: channels for name, channels in cases.items() if name not in taken}
    try:
        samples = read_mask_folders([*files, *_as_one_file(cases)]).samples
    except InvalidInput:
        return {}
    whole = (s.name for s in samples if s.name in cases and s.target.mask_name not in cases)
    return {name: cases[name] for name in whole}


def read_channel_files(files: Inventory) -> Manifest[Pair]:
    """Each case is paired as one file, and then gets its channels back."""
    if not (cases := files.once(_cases)):
        raise InvalidInput("no_mask_pairs", f"No case of channel files has a mask. {EXPECTED}")
    members = {file for channels in cases.values() for file in channels.values()}
    manifest = read_mask_folders(
        [*(file for file in files if file not in members), *_as_one_file(cases)]
    )
    ((usual, _),) = Counter(tuple(sorted(found)) for found in cases.values()).most_common(1)
    odd = {name for name, channels in cases.items() if tuple(sorted(channels)) != usual}
    samples = [
        _with_channels(sample, cases[sample.name]) if sample.name in cases else sample
        for sample in manifest.samples
        if sample.name not in odd
    ]
    return replace(manifest, samples=sorted(samples, key=lambda sample: sample.name)).noting(
        "channels_differ",
        f"Cases whose channels are not the usual ones ({listing(usual, 8)}) are left out",
        sorted(min(file.name for file in cases[name].values()) for name in odd),
        "Give each case the same channels.",
    )


def _as_one_file(cases: Cases) -> list[File]:
    return [File(found[min(found)].path, tuple(name.split("/"))) for name, found in cases.items()]


def _with_channels(sample: Sample[Pair], channels: dict[str, File]) -> Sample[Pair]:
    files = [channels[channel] for channel in sorted(channels)]
    image = Stack(tuple(file.path for file in files), "channels") if files[1:] else files[0].path
    return replace(sample, name=files[0].name, target=replace(sample.target, image=image))


READER = Reader(
    "channel_files",
    "cases with a file for each channel, and a mask",
    ("segmentation",),
    claim_channel_files,
    lambda files, *_: read_channel_files(files),
    refines=("mask_folders",),
)
