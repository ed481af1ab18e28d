"""Running the user's `source_checks`."""

from dataclasses import replace

import pandas as pd

from ducknorm.expectations.gx_runner import Validator
from ducknorm.expectations.user_checks import resolve
from ducknorm.expectations.whole_table import judge_all_rows
from ducknorm.request import Request
from ducknorm.steps.guarded import Guarded
from ducknorm.steps.match_rows import Matched
from ducknorm.steps.profile_rows import Profile
from ducknorm.steps.resolve_checks import normalized_sources
from ducknorm.transforms.sql.quoting import name


def check_source(request: Request, profile: Profile, batch: Matched | None) -> Guarded:
    """Judge every row of the source, before anything is learned from it."""
    config, columns, snapshot = request.config, profile.columns, profile.source.snapshot
    if not config.settings.source_checks or request.inverse:
        return Guarded()
    normalized = normalized_sources(columns)
    asked = resolve(config, snapshot.kinds, normalized, request.command == "apply", "source_checks")
    sample = profile.survey.drawn.learned.batch.values
    frame = pd.DataFrame({column: sample[columns.guarded[column]] for column in normalized})
    with Validator(config.name) as validator:
        checks = validator.judge("source sampled", frame, list(asked.sample_gates()))
        sampled_record = validator.record()
    listed = ", ".join(map(name, snapshot.types))
    read, whole = (
        f"(SELECT {listed} FROM {each})"
        for each in (snapshot.relation, batch.whole_source if batch else snapshot.relation)
    )
    arguments = whole, asked, f"{config.name} source", read
    more, record = profile.source.engine.call(judge_all_rows, *arguments)
    renamed = [replace(check, name=f"source.{check.name}") for check in checks + more]
    return Guarded(renamed, [sampled_record, record])
