"""Tercel's Python client and the `tercel` command."""

from tercel.client import Client
from tercel.connection import ApiError

__all__ = ["ApiError", "Client"]
