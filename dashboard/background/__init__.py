"""The engines that run tasks, with leases and the clock. Apps register their tasks here."""
