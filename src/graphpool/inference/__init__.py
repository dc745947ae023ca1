"""Running trained models on texts: predictions and explanations."""
