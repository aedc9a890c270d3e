"""Searching for good parameters. Nothing here knows about sensors or models."""
