"""Loading trained models, and choosing and building new ones."""
