"""Stopping a first run from learning a code, such as -9999, as if it were a measurement."""

import json
from typing import TYPE_CHECKING

from ducknorm.errors import raise_all
from ducknorm.steps.profile_rows import Profile
from ducknorm.transforms.missing_values import suspected_codes

if TYPE_CHECKING:  # `init` and `plan` must not load MLflow
    from ducknorm.steps.find_published import Published


def refuse_codes(profile: Profile, published: "Published") -> None:
    """Refuse values that look like codes. After a first run, the `code` guard does this."""
    config = profile.source.config
    if profile.columns.recipe and not published.in_output and not published.last:
        raise_all([config.problem(line, "missing_values") for line in code_problems(profile)])


def code_problems(profile: Profile) -> list[str]:
    """Describe each column that holds a suspect value, unless the config says that it has none."""
    columns = profile.columns
    declared = profile.recipe.missing_values
    sample = profile.survey.drawn.learned.batch.values
    problems = []
    for column, row in columns.guarded.items():
        if declared.get(column) == [] or column in columns.offsets:
            continue
        if suspects := suspected_codes(sample[row]):
            codes = ", ".join(f"{code:.12g}" for code in [*declared.get(column, ()), *suspects])
            found = " and ".join(f"{code:.12g} in {share:.0%}" for code, share in suspects.items())
            key = json.dumps(column, ensure_ascii=False)
            message = (
                f"column {column!r} is {found} of rows, far from its other values. If that means "
                f"missing, add {key}: [{codes}] under missing_values. If it is real, add "
                f"{key}: [] there."
            )
            problems.append(message)
    return problems
