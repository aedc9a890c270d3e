"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="Cores to use.  [default: all]")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
CacheFile = Annotated[Path | None, Option("--cache", help="Where finished work is kept, for resuming.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither use nor keep finished work.")]
OutputTable = Annotated[Path, Option("--output", "-o", help="A .csv, .tsv, .parquet, .xlsx or .jsonl file to write.")]


def cache_choice(file: Path | None, no_cache: bool) -> Path | bool:
    return False if no_cache else file or True
