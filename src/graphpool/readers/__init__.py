"""Reads a file, a folder, a Hub dataset or data in memory as tables. `sources.open_source` is the way in."""
