"""What every call needs of its process: messages, progress, whole files, and the launcher's other processes."""
