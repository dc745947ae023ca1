"""Writes results to a stream or a file. Each format has a file of its own, and `records.py` lists them."""
