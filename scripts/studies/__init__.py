"""This package holds the studies that default_recipe.py runs."""
