"""A linear head on several poolings of several layers, as a classifier has."""

from tercel_core.tasks.whole_image.probe import ProbeNetwork

ARCHITECTURE = ProbeNetwork
