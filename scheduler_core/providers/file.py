"""The source `file`: nodes that an admin imported, which nothing reads again."""

from scheduler_core.providers.kind import Kind

KIND = Kind("Imported file")
