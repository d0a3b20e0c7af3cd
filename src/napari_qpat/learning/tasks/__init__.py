"""What each kind of network learns from, and how it is scored."""
