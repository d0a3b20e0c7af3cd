"""The sentences of a methods paragraph, for each step of a history."""
