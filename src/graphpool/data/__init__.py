"""From rows to one checked Arrow dataset: columns, labels and held-out parts."""
