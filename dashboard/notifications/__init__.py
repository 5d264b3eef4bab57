"""What Nodeyard tells a user, in the page and by e-mail."""
