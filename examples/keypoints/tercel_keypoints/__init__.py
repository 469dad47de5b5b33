"""A task for Tercel that finds one point in each image."""
