"""From lists of people and raw wage records to one row for each person."""
