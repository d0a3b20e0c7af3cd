"""The methods of reconstruction."""
