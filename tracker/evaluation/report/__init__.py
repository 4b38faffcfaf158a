"""The report: one self-contained page, its plots as PDF, and its tables as CSV and LaTeX."""
