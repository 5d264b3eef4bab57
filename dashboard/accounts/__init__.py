"""Users, roles, SSH keys, API tokens and projects, and what writes the audit trail."""
