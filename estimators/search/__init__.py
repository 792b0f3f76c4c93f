"""Finding each person's neighbours."""
