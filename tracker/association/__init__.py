"""Turning a detector's boxes into tracks with stable ids."""
