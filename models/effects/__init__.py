"""From draws of coefficients to effects in the outcome's units."""
