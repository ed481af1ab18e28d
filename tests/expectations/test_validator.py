"""Validators share GX's global project with each other and with the caller."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import great_expectations as gx
from great_expectations.data_context.data_context.context_factory import project_manager

from ducknorm.expectations.gates import Fact, FactGate
from ducknorm.expectations.gx_runner import Validator


def passes(validator, value):
    (check,) = validator.judge_facts("facts", [FactGate(None, "x", [Fact("x", value, high=1)])])
    return check.passed


def test_overlapping_validators_in_two_threads_leave_the_callers_project_current():
    callers = gx.get_context(mode="ephemeral")
    first_open, second_open, first_closed = Event(), Event(), Event()

    def first():
        with Validator("first") as validator:
            first_open.set()
            assert second_open.wait(60)
            verdicts = [passes(validator, 0) for _ in range(5)]
        first_closed.set()
        return verdicts

    def second():
        assert first_open.wait(60)
        with Validator("second") as validator:
            second_open.set()
            verdicts = [passes(validator, 2) for _ in range(4)]
            assert first_closed.wait(60)
            return [*verdicts, passes(validator, 2)]

    with ThreadPoolExecutor(2) as threads:
        futures = threads.submit(first), threads.submit(second)
    assert [future.result() for future in futures] == [[True] * 5, [False] * 5]
    assert project_manager.get_current_project() is callers
    assert not callers.data_sources.all() and not callers.suites.all()
