"""The report of a study that builds its comparison group."""
