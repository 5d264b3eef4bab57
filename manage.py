#!/usr/bin/env python
"""The `nodeyard` command, run from a checkout."""

from dashboard.cli import main

if __name__ == "__main__":
    main()
