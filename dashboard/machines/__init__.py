"""Launching, claims, reconciling and events."""
