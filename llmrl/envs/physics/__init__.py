"""Environments as pure functions of a tuple of floats, which Python can call and numba compile.

Each module has `start(rng)`, `observe(state)` and `step(state, action, rng)`, which returns the
next state, the reward and whether the episode terminated. `OUTPUTS` is the number of actions, or 1
where the action is one real number. They draw only with `rng.random()`, in Gymnasium's order.
"""

State = tuple[float, ...]
Step = tuple[State, float, bool]
