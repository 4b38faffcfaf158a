"""The tracker behind other tools' interfaces. Each module needs its tool to be installed."""
