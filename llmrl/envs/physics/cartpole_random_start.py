"""CartPole-v1, with the cart starting anywhere from -1.5 to 1.5."""

from numpy.random import Generator

from llmrl.envs.physics import State, cartpole

OUTPUTS = cartpole.OUTPUTS
WIDENING = 30.0  # of the usual range of starts, 0.05 to either side

observe, step = cartpole.observe, cartpole.step


def start(rng: Generator) -> State:
    x, speed, angle, spin = cartpole.start(rng)
    return (x * WIDENING, speed, angle, spin)
