"""The report of a trial at several sites."""
