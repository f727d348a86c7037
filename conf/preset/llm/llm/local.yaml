# @package llm
temperature: 1.0
max_tokens: 8  # a reply is one number
