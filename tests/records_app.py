"""`history` and `diff` as an app of their own."""

import typer

from ducknorm.cli import records

app = typer.Typer()
app.command()(records.history)
app.command()(records.diff)
