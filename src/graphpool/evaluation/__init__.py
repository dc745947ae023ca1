"""Judging a model by labelled data: metrics, intervals, thresholds, mistakes, and the answers to review."""
