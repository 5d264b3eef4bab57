"""The outside world: one module or folder per source kind, behind the protocol in `protocol`."""
