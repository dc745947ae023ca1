"""Runs a trained model over any number of texts: in blocks, in several processes, and on from where it stopped.

Each kind of job is a class in a file of its own: `logits`, `predict`, `embed` and `explain`. `job` says what they have
in common, `dealing` shares their blocks out, `blocks` runs those, and `destination` and `journal` write the records.
"""
