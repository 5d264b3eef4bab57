"""Users, roles, SSH keys, API tokens and projects."""
