"""The HTTP API. It loads no torch: inference runs in a process of its own."""
