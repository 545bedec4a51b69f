"""The ladder that `tune` finds is the best that there is."""

import itertools
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condorlet.analysis.replay.ladders import best_ladder, ladder_cost
from condorlet.testing import CondorletError, tune


def exact_cost(needs, steps, fail_at):
    return sum(
        seconds
        * (
            sum(step for step in steps if step < size) * Fraction(fail_at)
            + min(s for s in steps if s >= size)
        )
        for size, seconds in needs
    )


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(1, 11), st.sampled_from([0, 0, 1, 2, 7, 30, 500])), min_size=1, max_size=14
    ),
    st.integers(1, 5),
    st.sampled_from([1.0, 1.0, 0.5, 0.125, 0.0]),
)
def test_no_ladder_of_any_sizes_is_cheaper_or_as_cheap_and_shorter(needs, most_steps, fail_at):
    largest = max(size for size, _ in needs)
    ladders = [
        (*lower, largest) for n in range(most_steps) for lower in itertools.combinations(range(1, largest), n)
    ]
    found = best_ladder(needs, most_steps, fail_at)
    cost = exact_cost(needs, found, fail_at)
    assert (cost, len(found)) == min((exact_cost(needs, each, fail_at), len(each)) for each in ladders)
    assert ladder_cost(needs, found, fail_at).size_seconds == cost


def test_needs_are_rounded_before_the_search_and_not_after(history):
    # Unrounded, a first step of 130 would pay. It gets a slot of 256, which does not.
    jobs = history(*[{"MemoryUsage": 130}] * 6, *[{"MemoryUsage": 384}] * 4)
    assert tune(jobs, prove=False).memory_steps == [384]
    exact = "MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory"
    assert tune(jobs, prove=False, config=exact).memory_steps == [130, 384]


@pytest.mark.parametrize(
    ("rule", "steps", "gb_hours"),
    [
        ("quantize(RequestMemory, {128})", [256, 3072], (4 * 256 + 3072) / 1024),
        ("quantize(RequestMemory, {1000, 5000})", [1000, 5000], (4 * 1000 + 5000) / 1024),
        ("RequestMemory * 2", [65, 1500], (4 * 130 + 3000) / 1024),
        ("RequestMemory - 10", [139, 3010], (4 * 129 + 3000) / 1024),
    ],
)
def test_the_steps_follow_the_site_s_rounding_and_a_replay_agrees(history, rule, steps, gb_hours):
    jobs = history(*[{"MemoryUsage": 129}] * 3, {"MemoryUsage": 3000})
    tuning = tune(jobs, config=f"MODIFY_REQUEST_EXPR_REQUESTMEMORY = {rule}")
    assert (tuning.memory_steps, tuning.memory.gb_hours) == (steps, pytest.approx(gb_hours))
    assert (tuning.memory.proof.completed, tuning.memory.proof.memory_gb_hours) == (
        4,
        pytest.approx(gb_hours),
    )


def test_on_static_slots_the_steps_are_their_sizes(history):
    jobs = history(*[{"MemoryUsage": 100}] * 3, *[{"MemoryUsage": 900}] * 3, {"MemoryUsage": 3000})
    config = "NUM_CPUS = 16\nMEMORY = 40000\n" + "".join(
        f"SLOT_TYPE_{n} = cpus=1, memory={size}\nNUM_SLOTS_TYPE_{n} = 7\n"
        for n, size in ((1, 1000), (2, 4000))
    )
    tuning = tune(jobs, steps=3, config=config)
    assert (tuning.memory_steps, tuning.memory.gb_hours) == ([1000, 4000], pytest.approx(11000 / 1024))
    assert tuning.memory.proof.memory_gb_hours == pytest.approx(11000 / 1024)


def test_a_job_that_no_node_can_hold_has_no_part_in_the_fit(history):
    jobs = history({"MemoryUsage": 990}, {"MemoryUsage": 5000})
    tuning = tune(jobs, config="MEMORY = 1000")
    assert (tuning.memory_steps, tuning.memory.too_large, tuning.memory.proof.completed) == ([990], 1, 1)
    with pytest.raises(CondorletError, match="No slot has enough memory for any of the jobs"):
        tune(jobs, config="MEMORY = 500")


def test_the_later_half_checks_a_ladder_fitted_to_the_earlier_half(history):
    needs = [100, 100, 100, 1024, 100, 1024, 1024, 2048]
    jobs = history(*({"MemoryUsage": need, "QDate": 1_700_000_000 + n} for n, need in enumerate(needs)))
    check = tune(jobs, prove=False).memory.check
    assert (check.steps, check.jobs, check.outgrown) == ([128, 1024], 4, 1)
    assert (check.gb_hours, check.best_gb_hours, check.flat_gb_hours) == (3.5, 6, 8)


def test_each_value_of_an_attribute_gets_its_own_ladder(history):
    jobs = history(*({"Cmd": cmd, "MemoryUsage": need} for cmd, need in [("a", 100), ("b", 2000)] * 2))
    fit = tune(jobs, by="cmd").memory
    assert {name: ladder.steps for name, ladder in fit.groups.items()} == {"a": [128], "b": [2048]}
    assert (fit.proof.attempts, fit.proof.memory_gb_hours, fit.gb_hours) == (4, pytest.approx(4.25), 4.25)
    with pytest.raises(CondorletError, match="none of its jobs has an attribute or a column called Kind"):
        tune(jobs, by="Kind")
