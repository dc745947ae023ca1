"""An HTTP server that answers with a `Predictor`."""
