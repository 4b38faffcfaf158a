"""Running trackers over sequences: here, on several cores, or on a cluster."""
