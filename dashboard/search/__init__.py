"""This process's Fleet, answering a request from it, and the nodes pages and charts."""
