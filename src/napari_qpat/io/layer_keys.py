"""Names in a layer's metadata and options. Saved work stores them, so they must stay."""

SCAN_KEY = "qpat_scan"
"""The checksum of the scan that a layer was made from or drawn on."""
LOANS_KEY = "qpat_lent"
"""The scans that a drawing was lent to: ``[scan, position]``, with None for every position."""
PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")
"""napari's options that say where a layer lies."""
