"""The top singular triples of an operator, by three methods that share one interface."""
