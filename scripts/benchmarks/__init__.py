"""This package holds the measurements that scripts/benchmark.py runs."""
