"""All that is settled before an outcome is seen: matches, weights and balance."""
