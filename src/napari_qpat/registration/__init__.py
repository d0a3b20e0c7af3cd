"""From a photograph to the image of the same sample."""
