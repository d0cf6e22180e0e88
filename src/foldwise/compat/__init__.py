"""Every private scikit-learn name that foldwise uses, one module for each area of scikit-learn."""
