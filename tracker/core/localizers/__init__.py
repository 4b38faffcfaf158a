"""Ways to locate a target in its search region."""
