"""What a search has found: the scores, the winner, and the record."""
