"""Many variables: multiple correspondence analysis, and the modes of all pairs."""
