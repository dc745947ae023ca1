"""Training on the stock Trainer: settings, metrics, checkpoints, cards, tuning and comparison."""
