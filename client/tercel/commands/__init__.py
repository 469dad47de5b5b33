"""The groups of the `tercel` command."""
