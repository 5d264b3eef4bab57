"""What any source made of plain computers needs: GPU probes, containers, and the agent that a machine runs."""
