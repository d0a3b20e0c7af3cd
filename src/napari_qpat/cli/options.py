"""Options that several commands share, and options made from a step's settings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Option

from ..errors import InputError
from ..settings.answers import Answers, Unanswered
from ..settings.base import Settings, flag

Out = Annotated[Path, Option(help="The file to write.", show_default=False)]
Saved = Annotated[Path | None, Option(help="Answers that were saved for this rig (.json).")]
Spacing = Annotated[float | None, Option(help="The pixel size, where the file states none.")]
Stack = Annotated[
    str | None, Option(metavar="first|last", help="Where a bare array's frames are, if unclear.")
]
Edges = Annotated[tuple[float, float] | None, Option(help="The field's outer edges, in mm.")]
Keep = Annotated[Path | None, Option(help="Save the answers for the next file (.json).")]
Calibration = Annotated[Path | None, Option(help="A file from qpat calibrate-scanner.")]
Whole = Annotated[bool, Option(help="Measure each region over all its slices, with its volume.")]
TissueNames = Annotated[
    str | None,
    Option(help="As in 1=muscle,2=liver, or a table with the columns label, name and mua (1/mm)."),
]

Command = Callable[..., None]


def take_answers(saved: Path | None, settings: dict[str, Any]) -> Answers:
    """Take the options about the scan out of `settings`, and lay them over the saved ones."""
    from ..io.scans.opening import merge_answers

    return merge_answers(saved, **{n: settings.pop(n, None) for n in Answers.model_fields})


def keep_answers(answers: Answers, path: Path | None) -> dict[str, str]:
    """Save the answers if that was asked for, and return what to say of it."""
    from ..io.answers import write_answers

    if path:
        write_answers(answers, path)
    return {"Answers": f"saved; give --answers {path} with the next file"} if path else {}


def check_outputs(
    outputs: dict[Any, tuple[str, ...]], keep: Path | None, saved: Path | None, inputs: list[Any]
) -> None:
    """Refuse, before the work, outputs that lack their suffixes or would replace an input.

    `keep` is where the answers are to be saved, and `saved` where they come from.
    """
    from ..io.answers import named_files
    from ..io.images.choosing import is_typed, split_variable
    from ..io.writing import check_output

    if saved:
        inputs = [*inputs, saved, *named_files(saved)]
    files = [split_variable(one)[0] for one in inputs if one and not is_typed(one)]
    for out, suffixes in (*outputs.items(), (keep, (".json",))):
        if out:
            check_output(out, suffixes, files)
    if keep and keep.resolve() in (out.resolve() for out in outputs if out):
        raise InputError(f"{keep} is named for the result and for the answers; choose two names.")


def with_settings(
    *steps: type[Settings], skip: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Give a command an option for each field of these settings.

    The command receives, as ``**settings``, only what the user typed, and the settings check it.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = {
            name: _parameter(name, field)
            for step in steps
            for name, field in step.model_fields.items()
            if name not in (*skip, *signature.parameters)
        }

        def run(**values: Any) -> None:
            try:
                command(**{k: v for k, v in values.items() if v is not None or k not in added})
            except Unanswered as error:
                if not {*error.questions, "answers"} <= values.keys():
                    raise
                flags = " and ".join(map(flag, error.questions))
                raise InputError(f"{error.cause} Give {flags}, or saved --answers.") from error

        run.__signature__ = signature.replace(parameters=[*own, *added.values()])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*own, *added.values())}
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        return run

    return decorate


def _as_typed(value: Any) -> str:
    return ",".join(value) if isinstance(value, tuple) else str(value).lower()


def _parameter(name: str, field: Any) -> inspect.Parameter:
    kinds = (field.annotation, *get_args(field.annotation))
    if get_origin(field.annotation) is Literal:
        metavar = "|".join(kinds[1:])
    elif get_origin(field.annotation) is tuple:
        metavar = "LIST"
    else:
        metavar = "NUMBER" if {int, float} & set(kinds) else "TEXT"
    is_switch = field.annotation is bool
    shown = False if field.default in (None, (), {}) else _as_typed(field.default)
    option = Option(
        help=field.description, metavar=None if is_switch else metavar, show_default=shown
    )
    annotation = Annotated[(bool if is_switch else str) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
