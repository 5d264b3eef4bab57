from dashboard.background.registry import every
from dashboard.operations.pruning import prune

every(3600, prune)
