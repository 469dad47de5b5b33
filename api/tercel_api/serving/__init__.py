"""The inference process, and the API's handle on it."""
