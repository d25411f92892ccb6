"""Add an adapter's variables, priors and data to a PyMC model."""
