"""The menu that says which way up a scan's signals are."""

from ..settings.answers import Answers
from .fields import Menu


class PolarityMenu(Menu):
    """Its value is that of `Scan.polarity`."""

    def __init__(self) -> None:
        setting = Answers.model_fields["polarity"]
        super().__init__(
            {1: "+1: as recorded", -1: "−1: reversed"},
            "told from the signals",
            name="polarity",
            label=setting.title,
            tooltip=setting.description,
        )
