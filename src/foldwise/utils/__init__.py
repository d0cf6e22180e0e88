"""What every other package builds on: unfitted estimators as values, and copies of data."""
