"""Labels, records and tables on the way in; files on the way out."""
