"""Logistic and Cox regression on a few columns, for many models at once, in float64."""
