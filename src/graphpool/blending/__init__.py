"""Heads on stored vectors, cross-validation and calibration. Nothing here needs Trainer."""
