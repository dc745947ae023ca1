"""This package checks a run's settings, and combines what a caller gives with a recipe and the defaults."""
