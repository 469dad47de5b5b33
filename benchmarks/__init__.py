"""Measurements and acceptance checks. Run one with `python -m benchmarks.NAME`."""
