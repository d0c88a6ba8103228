from hypothesis import given
from hypothesis import strategies as st

from wardcast.monitors.engine.lockstep import finished, in_lockstep, stepwise


def work(name, steps, taken):
    for step in range(steps):
        taken.append((step, name))
        yield
    return name


@given(st.lists(st.integers(0, 4), max_size=6))
def test_all_take_a_step_before_any_takes_the_next_and_results_keep_their_order(lengths):
    taken = []
    assert in_lockstep(work(name, steps, taken) for name, steps in enumerate(lengths)) == [*range(len(lengths))]
    assert taken == sorted((step, name) for name, steps in enumerate(lengths) for step in range(steps))


def test_a_plain_result_is_work_with_no_steps():
    assert (finished(stepwise([1])), finished(stepwise(work("a", 2, [])))) == ([1], "a")
