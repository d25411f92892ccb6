"""The public classes, each a labelled view of a fit or of its sums."""
