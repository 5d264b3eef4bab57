"""What Slurm's `scontrol show` prints."""
