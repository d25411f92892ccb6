"""Settings, messages and reprs that every other package uses."""
