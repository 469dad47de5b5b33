"""Copies of a job's events for other tools.

Each tracker is a process that reads the events from the database, so however it fails, the job
neither waits nor ends.
"""
