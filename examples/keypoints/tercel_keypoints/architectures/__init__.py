"""Tercel finds a task's own architectures in this folder."""
