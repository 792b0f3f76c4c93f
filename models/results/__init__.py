"""What a fit answers, and what is done with fits: comparing, saving and deciding."""
