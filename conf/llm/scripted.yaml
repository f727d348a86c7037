# Fixed replies in order, with no model. The search ends when they run out.
type: llmrl.llm.scripted:Scripted
replies: null  # a file holding a JSON list of strings
