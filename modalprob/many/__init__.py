"""Modes of many variables at once."""
