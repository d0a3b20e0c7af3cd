"""Numbers from images: tissue tables and scores."""
