"""Renders the HTML pages and the plots, from the templates in this package."""
