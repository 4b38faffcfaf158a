"""A small network that fits the box to the target's outline."""
