"""The nodes pages, their charts and history."""
