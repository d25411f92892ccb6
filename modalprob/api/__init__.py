"""The entry points. Each reads its input, makes a recipe, solves it and wraps the fit."""
