"""A MkDocs hook that fills the reference pages from the package, in place of their markers."""

import re
from typing import Any

import typer

import napari_qpat as qpat
from napari_qpat.cli.main import app
from napari_qpat.learning.card import shipped_models
from napari_qpat.pipeline.steps import STEPS
from napari_qpat.quantification.model import Model
from napari_qpat.reporting.summary import describe_file
from napari_qpat.settings.simulation import SimulateSettings
from napari_qpat.settings.training import TrainSettings


def _table(header: list[str], rows: Any) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cells).replace("\n", "<br>") + " |" for cells in lines)


def api() -> list[str]:
    public = [getattr(qpat, name) for name in sorted(qpat.__all__, key=str.lower) if name[0] != "_"]
    return [f"::: {one.__module__}.{one.__name__}" for one in (*public, Model)]


def commands() -> list[str]:
    group = typer.main.get_command(app)
    root = group.make_context("qpat", [], terminal_width=96)
    return [
        f"## {name}\n\n```text\n{one.get_help(typer.Context(one, root, name))}\n```"
        for name, one in group.commands.items()
    ]


def settings() -> list[str]:
    steps = {name: step.settings for name, step in STEPS.items()}
    steps |= {"simulate": SimulateSettings, "train": TrainSettings}

    def default(field: Any) -> str:
        return "" if field.default in (None, (), {}, "") else f"`{field.default}`"

    return [
        f"## {name}\n\n{step.__doc__}\n\n"
        + _table(
            ["Setting", "Default", "Meaning"],
            ([f"`{n}`", default(f), f.description or ""] for n, f in step.model_fields.items()),
        )
        for name, step in steps.items()
    ]


def cards() -> list[str]:
    return [
        f"## {name}\n\n" + _table(["Field", "Value"], describe_file(name).items())
        for name in shipped_models()
    ]


def on_page_markdown(markdown: str, **_: Any) -> str:
    parts = {part.__name__: part for part in (api, commands, settings, cards)}
    return re.sub(r"<!-- generated: (\w+) -->", lambda m: "\n\n".join(parts[m[1]]()), markdown)
