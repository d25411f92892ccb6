"""Pictures of xarray objects. Importing any module here loads Matplotlib."""
