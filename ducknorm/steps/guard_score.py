"""The guard on R²."""

from ducknorm.expectations.guards import r2_gate
from ducknorm.request import Request
from ducknorm.steps.evaluate import Evaluation
from ducknorm.steps.find_published import Published
from ducknorm.steps.guarded import Guarded, judge_guards
from ducknorm.tracking.logged_run import REUSED, LoggedRun

_FEWEST_BATCH_ROWS = 1000  # the R² of fewer varies too much from one batch to the next


def guard_score(
    request: Request, evaluation: Evaluation, published: Published, is_batch: bool
) -> Guarded:
    """Object if R² fell from the last like score: the fit's own, or the last batch's."""
    guard, last = request.config.settings.guard.r2, published.last
    if not guard.severity or not evaluation.scores or not last:
        return Guarded()
    scored = last if is_batch else LoggedRun.find(last.store, last.tag(REUSED)) or last
    rows = min(evaluation.scores.rows, scored.run.data.metrics.get("r2_rows", 0))
    if is_batch and (not last.tag(REUSED) or rows < _FEWEST_BATCH_ROWS):
        return Guarded()
    earlier = scored.run.data.metrics.get("r2_after")
    is_alike = scored.learned_as(request.config) and scored.task == evaluation.scores.task
    if earlier is None or not is_alike:
        return Guarded()
    gate = r2_gate(earlier, evaluation.scores.after, guard.max_fall, guard.severity)
    return judge_guards(request, "r2 guard", [gate])
