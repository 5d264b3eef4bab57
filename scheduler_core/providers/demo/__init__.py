"""A simulated fleet, on which every field of a request can be tried."""

from scheduler_core.providers.demo.fleet import demo_inventory
from scheduler_core.providers.demo.rhythm import demo_load

__all__ = ["demo_inventory", "demo_load"]
