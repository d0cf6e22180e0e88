"""Evaluating batches of candidates: in full, in a race, or widening a grid, with or without a store."""
