"""The filters that a localizer does not solve through the backend alone."""
