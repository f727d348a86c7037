# The model writes every variant: it tunes, rewrites code or stops.
type: llmrl.proposers.llm:LLMProposer
changes: 2  # the most knobs that it is asked to change in one variant
history: 2  # the latest cycles that the prompt shows
