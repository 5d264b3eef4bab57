"""The plan over time: who starts now, and what is promised when. Like placement, it has no I/O and no clock."""
