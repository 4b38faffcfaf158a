"""The matcher: a small network that finds the target and its box from two templates."""
