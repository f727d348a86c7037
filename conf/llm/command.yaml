# Any program, such as a coding agent's command line: it reads the prompt and prints the reply.
type: llmrl.llm.command:Command
command: null  # such as `ollama run qwen3:8b`; no shell reads it
model: null  # the name that results give it; null is the command
num_ctx: null  # its window in tokens, to which prompts are trimmed
timeout: 900  # seconds for one reply
retries: 2  # after a timeout, or a status other than 0
pass_keys: []  # environment variables that look like keys, and that the program may still see

usd_per_million_input: null  # its price, for budget.usd; 0 is free, and lifts the default cap
usd_per_million_output: null  # likewise, for replies
