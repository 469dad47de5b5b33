"""One module for each network, with its class as `ARCHITECTURE`."""
