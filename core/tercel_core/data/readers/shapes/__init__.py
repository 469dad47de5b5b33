"""Formats that give boxes and outlines as numbers."""
