"""The program that every machine runs: its first process, its start-up script and its ssh server.

It runs as the top-level package `agent`, in containers too, so it imports nothing else of this project.
"""
