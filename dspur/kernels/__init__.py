"""Arrays in, arrays out: replicate families, the scan and the subset search."""
