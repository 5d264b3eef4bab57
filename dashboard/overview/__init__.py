"""The home page and the first-run page."""
