"""Writing results to a stream or a file, in each of the formats."""
