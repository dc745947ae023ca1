"""This package tunes the encoder through the graph, and then fits a blend on it."""
