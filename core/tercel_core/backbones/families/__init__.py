"""One module for each family of backbones, with its subclass of `Backbone` as `FAMILY`."""
