"""The public search classes. They propose candidates and expose scikit-learn's attributes."""
