import pytest

from tests.support.code import failure_of


def test_a_traceback_shows_the_codes_own_lines_and_no_others():
    top = "import statistics\ndef middle(values):\n    return statistics.mean(values)"
    failure = failure_of("rewards", "return middle([])", top)
    assert failure.kind == "exception"
    assert str(failure) == (
        "Traceback (most recent call last):\n"
        '  File "rewards.source", line 5, in reward\n'
        "    return middle([])\n"
        '  File "rewards.source", line 3, in middle\n'
        "    return statistics.mean(values)\n"
        "StatisticsError: mean requires at least one data point"
    )


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        ("raise ValueError(object())", "ValueError: <object object>"),
        ("from random import nothing", "(<path>)\nUse only the standard library and numpy."),
        ("import gymnasium", "'gymnasium'\nUse only the standard library and numpy."),
        ("raise ValueError('\\x1b[2J' + 'x' * 10**6)", "xxx..."),
        ("return reward(0, 0, 0, 0, 0, 0)", "maximum recursion depth exceeded"),
        ("input()", "EOF when reading a line"),
    ],
)
def test_a_message_is_short_and_the_same_on_every_machine(lines, ending):
    message = str(failure_of("rewards", lines))
    assert message.endswith(ending)
    assert len(message) < 700 and "\x1b" not in message
