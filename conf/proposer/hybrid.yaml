# The model says which knobs to move and where to look, and TPE fills in the numbers.
type: llmrl.proposers.hybrid:Hybrid
every: 3  # cycles from one question to the next
moves: 3  # the knobs that it is asked to name
startup: 3  # variants drawn at random before TPE takes over
prompt: auto  # full, short, or auto: short for a model whose window is 8,192 tokens or less
history: null  # the latest cycles that the prompt shows; null is all, or 1 in the short prompt
env_source: true  # show the source of your own environment in the full prompt
