"""The query form, saved queries, and Pulumi in and out."""
