"""Running a trained model over any number of texts: in blocks, in several processes, and on after a stop."""
