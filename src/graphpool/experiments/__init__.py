"""This package holds the calls that train several models: compare, tune and audit."""
