"""Pieces of the pictures that show mistakes."""

from PIL import Image, ImageOps

PICTURE_SIDE = 384


def fitted(image: Image.Image, side: int = PICTURE_SIDE) -> Image.Image:
    return (
        ImageOps.contain(image, (side, side)) if min(image.size) * side > max(image.size) else image
    )
