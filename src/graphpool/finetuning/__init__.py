"""Everything that needs Trainer: the loss, the rates, checkpoints and callbacks."""
