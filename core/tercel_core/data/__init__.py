"""From a folder to a checked, split manifest and a pixel cache."""
