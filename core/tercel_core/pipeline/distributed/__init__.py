"""Runs the fit stage in one process for each device."""
