"""Behaviour under faults, load, oversized input and fresh installs."""
