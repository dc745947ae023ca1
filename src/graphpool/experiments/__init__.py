"""Training many models: comparisons with baselines, and searches."""
