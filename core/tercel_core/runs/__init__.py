"""Whole runs, from a spec to a checked model or a score. They need none of the service."""
