"""From where a spec says that the data is, to a list of plain files."""
