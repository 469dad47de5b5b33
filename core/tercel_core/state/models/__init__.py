"""The model registry: names, versions and champions."""
