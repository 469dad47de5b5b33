"""A box and a label for each object."""
