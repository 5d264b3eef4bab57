"""The query form and saved queries."""
