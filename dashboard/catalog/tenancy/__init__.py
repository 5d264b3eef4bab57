"""Node types, node templates and node groups: hardware set aside for the machines that ask for it."""
