"""Machine templates, sizes, regions, node templates and node groups."""
