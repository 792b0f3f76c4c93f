"""From the participant list and the comparison list to one row for each person."""
