"""This package holds everything that needs transformers' Trainer."""
