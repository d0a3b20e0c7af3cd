"""Steps, recipes of steps, and batches that run recipes."""
