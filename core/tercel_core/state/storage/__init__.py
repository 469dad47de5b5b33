"""The artifact store, in a folder or on S3."""
