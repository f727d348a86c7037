# The model writes every variant: it tunes, rewrites code or stops.
type: llmrl.proposers.llm:LLMProposer
prompt: auto  # full, short, or auto: short for a model whose window is 8,192 tokens or less
changes: null  # the most settings that it is asked to change in one variant; null is all, but in the short prompt 2, or 6 in a race
history: null  # the latest cycles that the prompt shows; null is all, or 2 in the short prompt
env_source: true  # show the source of your own environment in the full prompt
