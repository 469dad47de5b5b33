"""One reader for each layout. A reader looks at names only; checking opens the files."""
