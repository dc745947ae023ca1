"""Helping a person to label: which rows to read next, and the table in which to do it."""
