"""The modal decomposition of a joint, and its result."""
