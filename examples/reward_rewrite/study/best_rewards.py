"""The task reward, with a larger goal and costs for wasted steps."""

KNOBS = {
    "goal_bonus": {"value": 38.0, "low": 0, "high": 50, "meaning": "Higher makes the goal felt from further away."},
    "idle_cost": {"value": 0.6, "low": 0, "high": 1, "meaning": "Higher discourages sensing and bumping into walls more."},
    "trap_cost": {"value": 14.0, "low": 0, "high": 20, "meaning": "Higher avoids traps more."},
}


def reward(observation, action, next_observation, env_reward, signals, terminated):
    idle = not terminated and int(observation) % 144 == int(next_observation) % 144
    return {
        "task": env_reward,
        "goal": KNOBS["goal_bonus"]["value"] * signals.get("goal", 0),
        "idle": -KNOBS["idle_cost"]["value"] if idle else 0.0,
        "trap": -KNOBS["trap_cost"]["value"] * signals.get("trap", 0),
    }
