"""Typed settings, recipes, and how options, a recipe and the defaults combine."""
