"""Sources and their settings, readings, offers' prices, claims, orphans and server groups."""
