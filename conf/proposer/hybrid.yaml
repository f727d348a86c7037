# The model says which knobs to move and where to look, and TPE fills in the numbers.
type: llmrl.proposers.hybrid:Hybrid
every: 3  # cycles from one question to the next
moves: 3  # the knobs that it is asked to name
startup: 3  # variants drawn at random before TPE takes over
history: 1  # the latest cycles that the prompt shows
