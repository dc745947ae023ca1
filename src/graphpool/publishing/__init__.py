"""What leaves the process: output folders, result files, the model card and the Hub."""
