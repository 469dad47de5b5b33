"""One label for each pixel or voxel."""
