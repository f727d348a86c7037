"""Environments. Importing this package registers llmrl's own with Gymnasium."""

import gymnasium

gymnasium.register("llmrl/Maze-v0", "llmrl.envs.puzzles:Maze", max_episode_steps=200)
gymnasium.register("llmrl/Nim-v0", "llmrl.envs.puzzles:Nim", max_episode_steps=10)
gymnasium.register("llmrl/Navigation-v0", "llmrl.envs.arenas:Navigation", max_episode_steps=1000)
gymnasium.register("llmrl/Pong-v0", "llmrl.envs.arenas:Pong", max_episode_steps=1000)
