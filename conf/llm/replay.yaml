# An earlier study's replies, with no model and no network. Every prompt must match its tape.
type: llmrl.llm.replay:Replay
tape: null  # that study's folder
