"""The nouns: nodes, workloads, requests and their units."""
