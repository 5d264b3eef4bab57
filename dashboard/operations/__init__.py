"""What an operator needs: `serve`, `worker`, the first start, metrics, backups and pruning."""
