"""The socket that keeps pages current. Apps register their fragments here."""
