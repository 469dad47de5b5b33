"""Measurements and acceptance checks. Run one with `make acceptance ONLY=NAME`."""
