"""From cells to typed columns, and from those to a design, a key and a join."""
