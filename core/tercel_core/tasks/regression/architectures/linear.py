"""A backbone with a linear head, as a classifier has."""

from tercel_core.tasks.whole_image.linear import LinearNetwork

ARCHITECTURE = LinearNetwork
