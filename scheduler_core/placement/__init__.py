"""Where a machine fits and why. No I/O and no clock."""
