"""A mask and a label for each object."""
