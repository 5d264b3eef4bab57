"""Machine templates and generic sizes."""
