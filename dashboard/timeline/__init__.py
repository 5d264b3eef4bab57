"""The plan over time, as a page, in the API and as a calendar."""
