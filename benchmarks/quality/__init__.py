"""Scores on real data, and whether serving and export reproduce them."""
