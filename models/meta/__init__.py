"""Meta-analysis: pooling estimates that come with standard errors."""
