"""Fits to netCDF-4 files, and back."""
