"""What follows from the randomization alone, with no model of the outcome."""
