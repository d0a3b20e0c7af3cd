"""Light in tissue."""
