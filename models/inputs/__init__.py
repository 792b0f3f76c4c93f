"""From the user's table to checked arrays, and on to standardised units."""
