"""`make bench`: a plain PyTorch loop, Lightning and Tercel, in turn on the same data."""
