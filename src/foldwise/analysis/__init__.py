"""Pure functions from a table of scores to a finding."""
