"""The arguments and options of the commands."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    sql = "sql"
    json = "json"


ConfigPath = Annotated[Path, Argument(metavar="CONFIG", help="The pipeline's YAML file.")]
ConfigPaths = Annotated[list[Path], Argument(metavar="CONFIG...", help="YAML files.")]
AnyConfigs = Annotated[list[Path] | None, Argument(metavar="CONFIG...", help="YAML files.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Debug = Annotated[bool, Option("--debug", help="Show tracebacks and library logs.")]
Version = Annotated[int | None, Option(min=1, help="A model version, instead of the current one.")]
Inverse = Annotated[bool, Option("--inverse", help="Turn normalized values back.")]
InverseTarget = Annotated[
    bool, Option("--inverse-target", help="Turn predictions into the target's units.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting, such as evaluate.model=knn."),
]
DemoFolder = Annotated[Path, Argument(metavar="DIR", help="Where to build it.")]
Data = Annotated[
    Path,
    Argument(metavar="DATA", help="DuckDB; or CSV, Parquet or JSON Lines: a file, folder or glob."),
]
SourceOptions = Annotated[
    list[str] | None,
    Option("--option", metavar="KEY=VALUE", help="A file's option, such as header=false."),
]
Kept = Annotated[
    list[str] | None, Option("--keep", metavar="COLUMN", help="Pass it through. Repeatable.")
]
Table = Annotated[str | None, Option(help="The default is the one with the most numbers.")]
Target = Annotated[str | None, Option(help="The column that a model would predict.")]
Destination = Annotated[Path | None, Option("--output", "-o", help="The YAML file to write.")]
FromRun = Annotated[str | None, Option(metavar="ID", help="Repeat a logged run's config.")]
Publish = Annotated[bool, Option("--publish", help="Publish in spite of --set or --from-run.")]
Rechoose = Annotated[bool, Option("--rechoose", help="Choose and fit afresh.")]
Force = Annotated[bool, Option("--force", help="Run even if nothing has changed.")]
Models = Annotated[
    list[str] | None, Option("--model", help="ridge, bayesian_ridge or knn. Repeatable.")
]
PrefectPort = Annotated[int | None, Option(min=0, max=65535, help="The default is 4200, if free.")]
MlflowPort = Annotated[int | None, Option(min=0, max=65535, help="The default is 5000, if free.")]
Refit = Annotated[bool, Option("--refit", help="Learn again, whatever `refit` says. Ends a pin.")]
Accept = Annotated[bool, Option("--accept", help="Publish although a guard objects.")]
Adopt = Annotated[
    bool, Option("--adopt", help="Take over a name in use elsewhere, or an output with no stamp.")
]
ToVersion = Annotated[
    int | None, Option("--to", min=1, metavar="N", help="Rebuild today's source under version N.")
]
Columns = Annotated[str | None, Option(metavar="A,B", help="Only these fitted columns, in SQL.")]
NoData = Annotated[bool, Option("--no-data", help="Check only what needs no data, as in CI.")]
Watch = Annotated[bool, Option("--watch", help="Run a trial whenever the YAML is saved.")]
