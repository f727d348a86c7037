# An earlier study's recorded replies, with no model and no network.
type: llmrl.llm.replay:Replay
tape: null  # that study's folder
exact: true  # every prompt must match the recorded one; false suits a training that does not repeat to the digit
