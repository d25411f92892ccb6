"""The modes of a pair in each group or wave, lined up with those of all together."""
