"""Two vector variables: canonical correlation analysis."""
