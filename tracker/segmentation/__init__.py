"""Masks from SAM 2, on crops that the tracker steers."""
