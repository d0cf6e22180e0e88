"""A run's folder, and the model that is saved in it."""
