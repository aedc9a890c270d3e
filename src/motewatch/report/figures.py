"""What all figures share: colours, and the way to a file."""

import io
import textwrap
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")

# Okabe and Ito's colours, which the colour-blind can tell apart. Vermilion is kept for danger.
COLOURS = ("#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#6B6B00")
DANGER = "#D55E00"


def check_figure_output(path: PathLike, *inputs: object) -> Path:
    target = check_output(path, *inputs)
    if target.suffix.lower() not in FORMATS:
        raise MotewatchError(f"The picture {target} must end in one of {', '.join(FORMATS)}.")
    return target


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained")


def label(text: str, width: int = 30) -> str:
    """A user's text, wrapped, and kept from being read as mathematics or as a hidden legend entry."""
    lines = textwrap.wrap("".join(c if c.isprintable() else " " for c in text), width, max_lines=2, placeholder="...")
    plain = "\n".join(lines).replace("$", r"\$")
    return f" {plain}" if plain.startswith("_") else plain


def figure_bytes(figure: "Figure", format: str) -> bytes:
    import matplotlib

    stream = io.BytesIO()
    # A fixed salt and no date, so that the same figure is the same file. A font may lack a user's letters.
    with matplotlib.rc_context({"svg.hashsalt": "motewatch"}), warnings.catch_warnings(action="ignore"):
        figure.savefig(
            stream, format=format, metadata={"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
        )
    return stream.getvalue()


def save_figure(figure: "Figure", path: PathLike) -> None:
    write_file(path, figure_bytes(figure, Path(path).suffix.lower()[1:]))
