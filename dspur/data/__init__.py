"""Designs, one reader per format, tables of responses, and the sample join."""
