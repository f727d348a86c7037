# A reward in a Python file, which the model may rewrite. It runs in a sandbox: see docs/reference.md#a-reward-as-code.
type: llmrl.rewards.code:CodeReward
source: null  # the starting code, as text; null takes it from `file`
file: null  # your own starting file; null is one that returns the environment's reward
allow_unconfined: false  # run the code even where this machine cannot confine it
call_seconds: 10  # the longest wait for one answer from the code
cpu_seconds: 600  # processor time for one trial
memory_mb: 1024  # on top of what Python and numpy take
output_kb: 1024  # what the code may print in one trial

knobs:
  source:
    kind: code
    meaning: |-
      The reward that the agent trains on; the score stays the environment's own. One Python file, with only the standard library and numpy, and no files, network, threads or processes. It must define:
      def reward(observation, action, next_observation, env_reward, signals, terminated): return a dict of named terms, such as {"task": env_reward, "step": -0.01}; the agent trains on their sum
      signals maps the name of each of the environment's signals to its value on this step. The result must depend on the arguments alone: keep no state between calls, which may come in any order.
      Declare numbers worth tuning in a literal, KNOBS = {"name": {"value": 0.1, "low": 0, "high": 1, "meaning": "..."}}, and read them as KNOBS["name"]["value"]. An entry may add "kind": "integer" or "scale": "log".
