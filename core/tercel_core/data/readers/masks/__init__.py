"""Formats that give masks."""
