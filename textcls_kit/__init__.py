"""Plumbing that knows no architecture: reading data, run folders, metrics and the commands."""
