"""LASSO, SCAD, adaptive LASSO and the Dantzig selector, on designs of any size."""
