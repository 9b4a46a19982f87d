"""One reader for each format of data. Each produces a manifest."""
