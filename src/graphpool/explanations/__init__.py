"""The passages and words that decided a prediction."""
