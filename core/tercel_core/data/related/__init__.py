"""Finds samples that belong on one side of a split, by their names and their looks."""
