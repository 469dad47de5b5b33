"""A spec as it applies to files that Tercel has laid out itself, from parquet shards."""

from tercel_core.data.sources.opening import Contents
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import FIRST_MATCH, PARQUET, DatasetSpec
from tercel_core.spec.job import JobSpec


def as_laid_out(spec: JobSpec, contents: Contents) -> JobSpec:
    """Where Tercel has written the table, the columns that the spec names are already chosen."""
    return spec.replace(dataset=for_table(spec.dataset, contents))


def for_table(dataset: DatasetSpec, contents: Contents) -> DatasetSpec:
    if contents.format is None:
        if dataset.format == PARQUET:
            raise InvalidInput("invalid_spec", "dataset.format: no parquet file holds images.")
        return dataset
    if dataset.format not in (None, FIRST_MATCH, contents.format):
        raise InvalidInput(
            "invalid_spec", f"dataset.format: these files are {contents.format}. Drop the field."
        )
    columns = {"image_column": "file_name", "label_column": "label"}
    return dataset.replace(format=FIRST_MATCH, table=None, **columns)
