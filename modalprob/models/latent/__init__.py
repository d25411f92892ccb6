"""Models with latent variables: Gaussian mixtures, CCA, and groups with a hidden state."""
