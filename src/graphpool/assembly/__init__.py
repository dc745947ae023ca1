"""This package loads trained models, and chooses and builds new ones."""
