"""`engine=auto` compiles a trial with numba where it can, and otherwise steps Gymnasium.

Q-learning is compiled over a table of the environment's transitions. That covers the grid with
fixed traps, the key and the door, FrozenLake, CliffWalking, Maze, Nim, and Taxi without a fickle
passenger. Both engines make the same random draws there, and give the same outcome bit for bit. A
reward written as code is called once for each possible transition, and so stays compiled.

Fixed policies are compiled on those, and on the control tasks with `rewards=native` and no
`env.kwargs`. The classic-control tasks are ports, whose steps the tests hold within 2e-6 of
Gymnasium's, and the MuJoCo tasks call MuJoCo's own step. Rounding can still part two long episodes,
so a fixed policy's final test always runs on the Gymnasium environment.

The first compiled trial takes a few seconds. Its machine code is kept in `~/.cache/llmrl/numba`,
which is safe to delete. `XDG_CACHE_HOME` or `NUMBA_CACHE_DIR` moves it.
"""
