"""Tercel's Python client and the `tercel` command."""

from tercel.client import ApiError, Client

__all__ = ["ApiError", "Client"]
