"""From a file, a folder, a Hub id or a frame to rows, with one file for each form."""
