"""Read the arguments of a map, and check them for doubtful input."""
