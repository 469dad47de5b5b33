"""One reader for each format, and the rule that chooses among them."""
