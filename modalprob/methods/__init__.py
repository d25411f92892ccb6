"""A folder for each method, with its entry point, recipe, inference, result, file and plots."""
