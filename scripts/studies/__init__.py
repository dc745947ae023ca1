"""The studies that default_recipe.py runs."""
