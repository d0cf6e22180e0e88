"""What is done with a winner: one look at a test set, and out-of-fold predictions."""
