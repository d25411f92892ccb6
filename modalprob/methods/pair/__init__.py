"""Two variables that have labels or curves: correspondence analysis and its kin."""
