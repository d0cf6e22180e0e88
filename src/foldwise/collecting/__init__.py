"""One call of `fit`: its inputs, its outcomes as they come, the store's part in it, and the winner."""
