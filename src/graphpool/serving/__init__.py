"""HTTP over a Predictor."""
