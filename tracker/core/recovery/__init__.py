"""Searching for lost targets, recognizing them, and resolving conflicts between targets."""
