"""An image or a volume as a viewer needs it: its decoded pixels, and its masks apart from them."""

from pydantic import BaseModel, Field

MOST_PREVIEWS = 10


class Slice(BaseModel):
    """The pictures are base64. A mask's values are indices into `classes`, or 255 where ignored."""

    number: int = Field(0, description="As its file counts it, from 0.")
    image_jpeg: str
    truth_png: str | None = None
    prediction_png: str | None = None


class Layers(BaseModel):
    """An image is one slice. Large ones are reduced, and a deep volume has only some slices."""

    aspect: float = Field(description="Width over height, in millimetres where they are known.")
    slices: list[Slice]
    opens_at: int = Field(0, description="The position in `slices` of the one to show first.")
    depth: int = Field(1, description="How many slices the file has.")
    directions: str | None = Field(
        None, description="The patient's, at the bottom and at the right.", examples=["PL"]
    )
    classes: list[str] = []
    areas: dict[str, float] = Field(
        {}, description="For each class in either mask, its share of the whole prediction."
    )

    def size_in_bytes(self) -> int:
        pictures = (p for s in self.slices for p in (s.image_jpeg, s.truth_png, s.prediction_png))
        return sum(len(picture) for picture in pictures if picture)
