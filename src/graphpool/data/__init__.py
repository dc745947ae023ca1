"""Turning a table into checked data: its columns, its texts, its labels and its held-out parts."""
