"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="Cores to use.  [default: all]")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
CacheFile = Annotated[Path | None, Option("--cache", help="Where finished work is kept, for resuming.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither use nor keep finished work.")]
Table = Annotated[Path, Argument(help="A CSV, TSV, gzip, zip, Parquet, xlsx or JSON Lines file.")]
Figures = Annotated[str, Option(help="How a report's figures are also written: svg or pdf.")]
ModelFile = Annotated[Path, Argument(help="A model file, from `train`.")]
OutputTable = Annotated[Path, Option("--output", "-o", help="A .csv, .tsv, .parquet, .xlsx or .jsonl file to write.")]


def split_names(lists: list[str] | None) -> list[str]:
    """`a,b:x=1,y=2` is two names: a comma before a setting does not end one."""
    return [name.strip() for names in lists or () for name in re.split(r",(?![^,:]*=)", names) if name.strip()]


def cache_choice(file: Path | None, no_cache: bool) -> Path | bool:
    return False if no_cache else file or True
