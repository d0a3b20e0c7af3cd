"""The response to a gas challenge or a dye: its change from a baseline, its peak and its area."""
