"""From images to µa and sO₂, each with its uncertainty."""
