"""The results of `replay` and `tune`, as text, as JSON and CSV, and as a page."""
