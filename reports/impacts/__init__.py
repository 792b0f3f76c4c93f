"""A whole impact study, in what trials and matching share: from estimates to sentences."""
