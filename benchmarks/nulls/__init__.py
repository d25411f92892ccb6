"""Every test, floor and held-out score, on real data with the link broken."""
