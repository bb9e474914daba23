"""A published model's files, and the families of BERT that we can read."""
