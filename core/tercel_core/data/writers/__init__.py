"""One writer for each format in which a data set is exported."""
