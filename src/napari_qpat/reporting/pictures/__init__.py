"""Images as figures for a paper, and stacks as movies."""
