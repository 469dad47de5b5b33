"""Finds faults that were never seen, by how far an image's patches lie from good ones."""
