"""Sources, their readings, claims, server groups and history."""
