"""A request as the command that repeats it."""

import json
import os
import shlex
from typing import Any

from ducknorm.config.variables import without_password
from ducknorm.request import Request
from ducknorm.warehouse.files import is_data_file


def command_line(request: Request, *flags: str) -> str:
    """Return the shell command for the request, with `flags` added."""
    path = str(request.config.path)
    if request.command == "apply":
        words = ["apply", path, *_apply_options(request)]
    elif request.version:
        words = ["rollback", path, "--to", str(request.version)]
    else:
        words = ["run", path, *_run_options(request)]
    words += ["--accept"] if request.accept else []
    return shell_line(request, *words, *(flag for flag in flags if flag not in words))


def shell_line(request: Request, *words: str) -> str:
    """Return a `ducknorm` command that acts on this run's pipeline from any shell, or on none.

    Without a variable such as ENV it would act on another, so the shell is made to ask for it.
    """
    home = os.environ.get("DUCKNORM_HOME")
    settings = [f"DUCKNORM_HOME={shlex.quote(os.path.abspath(home))}"] if home else []
    for name in sorted(request.config.variables.overriding):
        settings.append(f'{name}="${{{name}:?export it as the run had it}}"')
    return " ".join([*settings, shlex.join(["ducknorm", *words])])


def assignments(request: Request) -> list[str]:
    """Return the overrides as `--set` takes them, with secrets hidden."""
    overrides = request.config.variables.hide_in(request.overrides)
    return [without_password(f"{key}={_as_yaml(value)}") for key, value in overrides.items()]


def _run_options(request: Request) -> list[str]:
    words = ["--from-run", request.from_run] if request.from_run else []
    for assignment in assignments(request):
        words += ["--set", assignment]
    words += ["--watch"] if request.watching else []
    flags = ("publish", "rechoose", "force", "refit", "adopt")
    return words + [f"--{flag}" for flag in flags if getattr(request, flag)]


def _apply_options(request: Request) -> list[str]:
    config, words = request.config, []
    for key in ("source", "output"):
        if (key,) in config.origin.overridden:
            words += [f"--{key}", _place(config.written[key])]
    if request.version:
        words += ["--version", str(request.version)]
    if request.inverse:
        words.append("--inverse-target" if request.inverse_target else "--inverse")
    return words


def _place(written: dict[str, Any]) -> str:
    """Return a source or an output as its bare name, unless `apply` would take that for another."""
    table, file = written.get("table"), written.get("file", "")
    if len(written) == 1 and table and table.isidentifier():
        return table
    if len(written) == 1 and os.path.isabs(file) and is_data_file(file):
        return file
    return _as_yaml(written)


def _as_yaml(value: Any) -> str:
    is_word = isinstance(value, str) and value.isidentifier()
    if is_word and value.lower() not in ("true", "false", "null"):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
