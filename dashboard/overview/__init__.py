"""The home page, usage and the demo."""
