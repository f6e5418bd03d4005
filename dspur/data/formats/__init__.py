"""A module for each file format that a design can come in."""
