"""What every call needs from its process: messages, progress bars, safe writing, threads and other processes."""
