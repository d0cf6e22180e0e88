"""A fitted search read into a table of scores, and pure functions from that table to findings."""
