"""Association models of contingency tables, with or without layers."""
