"""From the arguments of a call to checked cases: samples joined, covariates arranged."""
