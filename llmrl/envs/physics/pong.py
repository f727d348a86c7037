"""Pong's rules. The state is the top of each paddle, then the ball's place and velocity."""

from numpy.random import Generator

from llmrl.envs.physics import State, Step

OUTPUTS = 3
WIDTH, HEIGHT, PADDLE, BALL = 800.0, 600.0, 80.0, 10.0

_SPEED = 5.0
_SHIFTS = (-_SPEED, _SPEED, 0.0)


def start(rng: Generator) -> State:
    vx = -_SPEED if rng.random() < 0.5 else _SPEED
    top = (HEIGHT - PADDLE) / 2
    return (top, top, WIDTH / 2, HEIGHT / 2, vx, _SPEED * (2 * rng.random() - 1))


def observe(state: State) -> State:
    own, _, x, y, vx, vy = state
    return (own + PADDLE / 2, x, y, vx, vy)


def step(state: State, action: int, rng: Generator) -> Step:
    own, other, x, y, vx, vy = state
    own = _on_field(own + _SHIFTS[action])
    other = _on_field(other + (_SPEED if other + PADDLE / 2 < y else -_SPEED))
    x, y = x + vx, y + vy
    if y <= 0 or y >= HEIGHT - BALL:
        vy = -vy
    top, arrived = (own, x <= BALL) if vx < 0 else (other, x >= WIDTH - 2 * BALL)
    reward = 0.0
    if arrived and top <= y <= top + PADDLE:
        reward = 1.0 if vx < 0 else 0.0
        vx, vy = -vx, _SPEED * (2 * (y - top) / PADDLE - 1)
    return (own, other, x, y, vx, vy), reward, x < 0 or x > WIDTH - BALL


def _on_field(top: float) -> float:
    return min(max(top, 0.0), HEIGHT - PADDLE)
