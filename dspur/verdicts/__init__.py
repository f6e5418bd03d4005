"""What all analyses share: results, Monte Carlo p-values, checks, and the rule for a verdict."""
