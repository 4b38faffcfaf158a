"""Reading benchmarks, running trackers on them, and scoring the boxes."""
