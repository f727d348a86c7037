"""Tabular Q-learning, with five optional techniques that combine freely.

| Technique | What it does | Where it helps |
|---|---|---|
| Double Q | one table picks the next action, and a second values it | noisy rewards |
| Replay | learns again from the last 10,000 steps | few episodes, or a distant reward |
| Curiosity | pays the error of a learned forecast of the next state | sparse rewards, no slip |
| Count bonus | pays `1 / sqrt(visits)` of the state and action | sparse rewards |
| UCB | adds `sqrt(log(state visits) / action visits)` to choose | a small prize before a big one |

Curiosity and the count bonus are learned in a table of their own, so a distant novelty attracts the
agent in training, and the final policy follows the rewards alone. UCB tries each action once, and
looks only at the current state.

A time limit is not a terminal state: the last step of a truncated episode still learns from the
next state's value. Ties are broken at random in training. The trained policy does not explore, and
takes the first action of the highest value.

Both engines call these functions, so they keep to what numba compiles, and allocate nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

REPLAY_CAPACITY = 10_000
# Bonuses have a table of their own, so they steer exploration and leave the final policy alone.
BONUS_DISCOUNT = 0.9
BONUS_RATE = 0.5


class Rule(NamedTuple):
    """The knobs that act on every step."""

    learning_rate: float
    discount: float
    epsilon_end: float
    epsilon_decay: float
    double_q: bool
    replay: int
    curiosity: float
    count_bonus: float
    ucb: float


class Memory(NamedTuple):
    """All that the agent has learned. A technique that is off has empty arrays."""

    actions: tuple[int, ...]  # a tuple's length is a constant to numba, which unrolls the loops
    values: NDArray[np.float64]  # [table, state, action]; Double Q has two tables
    epsilon: NDArray[np.float64]  # one number
    appeal: NDArray[np.float64]  # [action]; scratch space for one choice
    visits: NDArray[np.int64]  # [state, action]
    bonus_values: NDArray[np.float64]  # [state, action]; the mean bonus that lies ahead
    forecast: NDArray[np.int64]  # [state, action]; the next state that curiosity expects
    confidence: NDArray[np.float64]  # [state, action]; the probability that it gives that state
    stored: NDArray[np.int64]  # one number; the steps that replay has seen
    past_steps: NDArray[np.int64]  # [slot, (state, action, next state, terminated)]
    past_rewards: NDArray[np.float64]  # [slot]


def choose(rule: Rule, memory: Memory, state: int, rng: Generator) -> int:
    """An epsilon-greedy action. Ties are broken at random."""
    appeal = memory.appeal
    actions = len(memory.actions)
    if rng.random() < memory.epsilon[0]:
        return int(rng.random() * actions)
    for action in range(actions):
        appeal[action] = value(rule, memory, state, action)
    if rule.curiosity > 0 or rule.count_bonus > 0:
        for action in range(actions):
            appeal[action] += memory.bonus_values[state, action]
    if rule.ucb > 0:
        add_confidence_bounds(rule, memory, state)
    best, top, ties = 0, appeal[0], 0
    for action in range(1, actions):
        if appeal[action] > top:
            best, top = action, appeal[action]
    for action in range(actions):
        ties += int(appeal[action] == top)
    if ties > 1:
        for _ in range(int(rng.random() * ties)):
            best += 1
            while appeal[best] != top:
                best += 1
    return best


def learn(
    rule: Rule,
    memory: Memory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    rng: Generator,
) -> None:
    """Learn from one step."""
    update(rule, memory, state, action, reward, next_state, terminated, rng)
    if rule.ucb > 0 or rule.count_bonus > 0:
        memory.visits[state, action] += 1
    if rule.curiosity > 0 or rule.count_bonus > 0:
        learn_bonus(rule, memory, state, action, next_state, terminated)
    if rule.replay > 0:
        remember(memory, state, action, reward, next_state, terminated)
        replay(rule, memory, rng)


def end_episode(rule: Rule, memory: Memory) -> None:
    """Explore a little less."""
    memory.epsilon[0] = max(memory.epsilon[0] * rule.epsilon_decay, rule.epsilon_end)


def greedy(rule: Rule, memory: Memory, state: int) -> int:
    """The trained policy: the first action of the highest value."""
    best, top = 0, value(rule, memory, state, 0)
    for action in range(1, len(memory.actions)):
        worth = value(rule, memory, state, action)
        if worth > top:
            best, top = action, worth
    return best


def value(rule: Rule, memory: Memory, state: int, action: int) -> float:
    """Q(state, action). With Double Q it is the mean of the two tables."""
    worth: float = memory.values[0, state, action]
    if rule.double_q:
        worth = (worth + memory.values[1, state, action]) / 2
    return worth


def update(
    rule: Rule,
    memory: Memory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    rng: Generator,
) -> None:
    """The Q-learning update.

    With Double Q (van Hasselt, 2010), one table picks the next action and the other values it.
    """
    values = memory.values
    own = int(rng.random() < 0.5) if rule.double_q else 0
    target = reward
    if not terminated:
        best, ahead = 0, values[own, next_state, 0]
        for other in range(1, len(memory.actions)):
            if values[own, next_state, other] > ahead:
                best, ahead = other, values[own, next_state, other]
        if rule.double_q:
            ahead = values[1 - own, next_state, best]
        target += rule.discount * ahead
    values[own, state, action] += rule.learning_rate * (target - values[own, state, action])


def remember(
    memory: Memory, state: int, action: int, reward: float, next_state: int, terminated: bool
) -> None:
    """Store a step for replay, in place of the oldest."""
    slot = memory.stored[0] % REPLAY_CAPACITY
    memory.past_steps[slot, 0] = state
    memory.past_steps[slot, 1] = action
    memory.past_steps[slot, 2] = next_state
    memory.past_steps[slot, 3] = terminated
    memory.past_rewards[slot] = reward
    memory.stored[0] += 1


def replay(rule: Rule, memory: Memory, rng: Generator) -> None:
    """Experience replay (Lin, 1992): learn again from stored steps, drawn at random."""
    past = memory.past_steps
    for _ in range(rule.replay):
        slot = int(rng.random() * min(memory.stored[0], REPLAY_CAPACITY))
        state, action, next_state = past[slot, 0], past[slot, 1], past[slot, 2]
        reward, terminated = memory.past_rewards[slot], past[slot, 3] == 1
        update(rule, memory, state, action, reward, next_state, terminated, rng)


def learn_bonus(
    rule: Rule, memory: Memory, state: int, action: int, next_state: int, terminated: bool
) -> None:
    """Q-learning on the exploration bonuses, so that a distant novelty attracts too.

    The count bonus is that of Strehl and Littman (2008).
    """
    bonus = 0.0
    if rule.count_bonus > 0:
        bonus += rule.count_bonus / math.sqrt(memory.visits[state, action])
    if rule.curiosity > 0:
        bonus += rule.curiosity * surprise(memory, state, action, next_state)
    carry_bonus(memory, state, action, bonus, next_state, terminated)


def carry_bonus(
    memory: Memory, state: int, action: int, bonus: float, next_state: int, terminated: bool
) -> None:
    """Move the bonus table towards a step's bonus and those that lie beyond it."""
    target = bonus
    if not terminated:
        ahead = 0.0
        for other in range(len(memory.actions)):
            ahead = max(ahead, memory.bonus_values[next_state, other])
        target += BONUS_DISCOUNT * (ahead - bonus)
    memory.bonus_values[state, action] += BONUS_RATE * (target - memory.bonus_values[state, action])


def surprise(memory: Memory, state: int, action: int, next_state: int) -> float:
    """Curiosity (Schmidhuber, 1991): the error of a forecast of the next state, from 0 to 1."""
    if memory.forecast[state, action] != next_state:
        memory.forecast[state, action] = next_state
        memory.confidence[state, action] = 0.0
    error: float = 1.0 - memory.confidence[state, action]
    memory.confidence[state, action] += BONUS_RATE * error
    return error


def add_confidence_bounds(rule: Rule, memory: Memory, state: int) -> None:
    """UCB1 (Auer et al., 2002): untried actions come first, and rarely tried ones get a lift."""
    total = 0
    for action in range(len(memory.actions)):
        total += memory.visits[state, action]
    doubt = math.log(max(total, 1))
    for action in range(len(memory.actions)):
        tried = memory.visits[state, action]
        memory.appeal[action] += rule.ucb * math.sqrt(doubt / tried) if tried else math.inf
