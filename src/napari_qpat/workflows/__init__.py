"""Jobs that span several steps, shared by the panels and the command line."""
