"""From signals to images, and back."""
