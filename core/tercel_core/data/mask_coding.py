"""Works out, over a whole data set, which mask values are which classes."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from tercel_core.data.decoding.mask_images import channels_of, code_of
from tercel_core.data.decoding.masks import RawMask
from tercel_core.errors import InvalidInput

IGNORE = 255
VOC_VOID = code_of("#e0e0c0")
# With more distinct values than this, the masks were smoothed or compressed.
MOST_CLEAN_VALUES = 32
# A class fills areas, or else makes up a good share of the foreground, as cracks and vessels do.
SOLID_SHARE = 0.25
THIN_CLASS_SHARE = {"clean": 0.005, "blurred": 0.1}
JPEG_NOISE = 40
MOST_COUNTED_VALUES = 4096


@dataclass
class Census:
    """For each code, how many pixels have it, and how many of those lie among their like."""

    pixels: Counter[int]
    solid: Counter[int]
    storages: set[str]

    @classmethod
    def of(cls, mask: RawMask) -> Self:
        codes, inner = mask.codes, mask.codes[:, 1:-1, 1:-1]
        is_solid = (inner == codes[:, :-2, 1:-1]) & (inner == codes[:, 2:, 1:-1])
        is_solid &= (inner == codes[:, 1:-1, :-2]) & (inner == codes[:, 1:-1, 2:])
        return cls(_counted(codes), _counted(inner[is_solid]), {mask.storage})

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        total = cls(Counter(), Counter(), set())
        for part in parts:
            total.pixels.update(part.pixels)
            total.solid.update(part.solid)
            total.storages |= part.storages
        return total


@dataclass(frozen=True)
class MaskCoding:
    """`codes[i]` is class i's code. Pixels with any other code are ignored."""

    codes: tuple[int, ...]

    @property
    def is_indices(self) -> bool:
        return self.codes == tuple(range(len(self.codes)))

    def classes_of(self, codes: np.ndarray, is_lossy: bool) -> np.ndarray:
        """The class of each of a few codes."""
        gaps = np.abs(channels_of(codes)[:, None] - channels_of(np.array(self.codes))).max(2)
        is_near = gaps.min(1) <= (JPEG_NOISE if is_lossy else 0)
        return np.where(is_near, gaps.argmin(1), IGNORE).astype(np.uint8)

    def decode(self, mask: RawMask) -> np.ndarray:
        is_lossy = mask.storage == "lossy"
        if mask.codes.dtype == np.uint8:
            return np.asarray(self.classes_of(np.arange(256), is_lossy)[mask.codes])
        present = np.unique(mask.codes)
        return np.asarray(self.classes_of(present, is_lossy)[np.searchsorted(present, mask.codes)])


def infer_coding(census: Census, class_count: int | None) -> MaskCoding:
    """`class_count` is the length of a class list, if there is one."""
    found = _class_codes(census)
    small = [code for code in found if code != IGNORE]
    if _are_indices(small, found, census, class_count):
        return MaskCoding(tuple(range(class_count or max(small) + 1)))
    found = [code for code in found if code != VOC_VOID]
    if any(code >= code_of("#000001") for code in found):
        background = 0 if 0 in found else max(found, key=census.pixels.__getitem__)
        found = [background, *_in_colour_order([code for code in found if code != background])]
    elif len(found) == 1 and found[0]:
        found.insert(0, 0)
    if len(found) >= IGNORE:
        raise InvalidInput(
            "too_many_classes",
            f"The masks hold {len(found)} values, and {IGNORE - 1} classes are the most. Give each "
            "class one value, not each object, and check that images and masks are not swapped.",
        )
    return MaskCoding(tuple(found))


def are_object_numbers(masks: list[set[int]]) -> bool:
    """Whether the values of these masks number objects, and so are no classes."""
    values = [own - {0} for own in masks if own - {0}]
    counts, uses = [len(own) for own in values], Counter(v for own in values for v in own)
    if len(values) < 4:
        return False
    # Counted from 1 in each mask, as far as it has objects.
    from_one = sum(max(own) <= len(own) + len(own) // 10 for own in values)
    if from_one >= 0.95 * len(values) and len(set(counts)) >= 3:
        return True
    # Or counted through the data set, or given colours at random.
    return len(uses) > MOST_CLEAN_VALUES and len(uses) > 0.7 * uses.total()


def _class_codes(census: Census) -> list[int]:
    pixels, is_lossy = census.pixels, "lossy" in census.storages
    if census.storages == {"indices"} and len(pixels) > MOST_CLEAN_VALUES:
        return sorted(pixels)
    foreground = pixels.total() - max(pixels.values())
    is_clean = len(pixels) <= MOST_CLEAN_VALUES and not is_lossy
    least = THIN_CLASS_SHARE["clean" if is_clean else "blurred"] * foreground
    found: list[int] = []
    for code, count in pixels.most_common():
        is_solid = census.solid[code] >= SOLID_SHARE * count
        if not (count >= least or (is_solid and (is_clean or count >= least / 100))):
            continue
        noise_of_another = is_lossy and found and _is_near(code, found)
        if not noise_of_another:
            found.append(code)
    return sorted(found)


def _is_near(code: int, others: list[int]) -> bool:
    return bool(MaskCoding(tuple(others)).classes_of(np.array([code]), is_lossy=True)[0] != IGNORE)


def _are_indices(small: list[int], found: list[int], census: Census, classes: int | None) -> bool:
    """Indices are packed near zero. Levels are spread out to be seen, as 0 and 255 are."""
    if not any(small):
        return found == [0] or (IGNORE in found and (classes or 0) > 2)
    if classes and any(0 < code < classes for code in small):
        return True
    packed = max(small) <= max(3 * len(small), 8)
    return max(small) < IGNORE - 1 and (packed or (census.storages == {"indices"} and not classes))


def _in_colour_order(codes: list[int]) -> list[int]:
    """Pascal VOC's colours go as in its palette, and any others by their strongest channels."""

    def hue(code: int) -> int:
        channels = channels_of(np.array(code))
        return int((2 * channels > channels.max()) @ [1, 2, 4])

    ordered = sorted(codes, key=_palette_position)
    is_voc = all(_palette_position(code) <= IGNORE for code in codes)
    return ordered if is_voc else sorted(ordered, key=hue)


def _palette_position(code: int) -> int:
    """A colour's index in Pascal VOC's palette, which also puts red before green before blue."""
    red, green, blue = channels_of(np.array(code)).tolist()
    bits = ((channel >> (7 - place)) & 1 for place in range(8) for channel in (red, green, blue))
    return sum(bit << position for position, bit in enumerate(bits))


def _counted(codes: np.ndarray) -> Counter[int]:
    counts: Counter[int] = Counter()
    flat = codes.ravel("K")
    for start in range(0, len(flat), 2**22):  # In pieces, as counting widens each value to 8 bytes.
        piece = flat[start : start + 2**22]
        if piece.dtype == np.uint8:
            tally = np.bincount(piece)
            values, tally = np.flatnonzero(tally), tally[tally > 0]
        else:
            values, tally = np.unique(piece, return_counts=True)
        counts.update(dict(zip(values.tolist(), tally.tolist(), strict=True)))
    return Counter(dict(counts.most_common(MOST_COUNTED_VALUES)))
