"""Data sets in the database, with their corrections and remembered splits."""
