"""Any number of tags for each image."""
