"""Run the sampler, and read its draws."""
