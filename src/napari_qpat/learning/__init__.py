"""Networks, their training, and model files."""
