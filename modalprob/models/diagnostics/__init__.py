"""Judge a posterior: its convergence, its predictions and its distance from the closed form."""
