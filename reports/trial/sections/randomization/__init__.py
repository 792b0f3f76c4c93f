"""The sections on the lottery itself: how it was held, whom it lost, and how it came out."""
