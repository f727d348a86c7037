# An agent in a Python file, which the model may rewrite. It runs in a sandbox: see docs/reference.md#an-agent-as-code.
type: llmrl.agents.code:CodeAgent
source: null  # the starting code, as text; null takes it from `file`
file: null  # your own starting file; null is the shipped Q-learning
allow_unconfined: false  # run the code even where this machine cannot confine it
call_seconds: 10  # the longest wait for one answer from the code
cpu_seconds: 600  # processor time for one trial
memory_mb: 1024  # on top of what Python and numpy take
output_kb: 1024  # what the code may print in one trial

knobs:
  source:
    kind: code
    meaning: |-
      The learning algorithm: one Python file, with only the standard library and numpy, and no files, network, threads or processes. It must define:
      class Agent:
          def __init__(self, observation_space, action_space, seed): a discrete space has .n, and its values are ints from 0; a box has .shape, .low and .high, and its values are arrays
          def act(self, observation): return an action for training, exploration included
          def observe(self, observation, action, reward, next_observation, terminated, truncated): learn from a step; either flag ends the episode, but only terminated means that no reward can follow
          def learned(self): after training, return what best_action needs, as numbers, lists, tuples, dicts and arrays
      def best_action(learned, observation): outside the class; return the action to be scored on, for any observation, seen or not. It cannot learn.
      Declare numbers worth tuning in a literal, KNOBS = {"name": {"value": 0.1, "low": 0, "high": 1, "meaning": "..."}}, and read them as KNOBS["name"]["value"]. An entry may add "kind": "integer" or "scale": "log".
