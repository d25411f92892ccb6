"""The reader, which turns whatever the user has into `Records`."""
