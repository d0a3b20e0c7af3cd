"""A region from a click or a box, by the Segment Anything Model (SAM 2.1)."""
