"""One module for each architecture, with its class as `ARCHITECTURE`."""
