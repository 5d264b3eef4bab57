"""Tells a team's chat, phones and webhooks when something is wrong with its compute, and when that is over."""
