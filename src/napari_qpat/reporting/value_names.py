"""What a column of measurements is called where it stands alone, as on an axis or in a menu."""

from .display import column_heading

_NAMES = {
    "mean": "mean value",
    "std": "spread over the pixels",
    "area_mm2": "area",
    "volume_mm3": "volume",
    "depth_mm": "depth",
    "reliable_share": "reliable share",
    "hbo2": "HbO₂",
    "hb": "Hb",
    "auc": "area under the curve",
    "time_to_peak_s": "time to peak",
    "time_to_half_s": "time to half the peak",
    "responding_share": "responding share",
    "rising_share": "rising share",
    "falling_share": "falling share",
}


def value_name(column: str) -> str:
    """Without its unit."""
    return _NAMES.get(column) or column_heading(column)
