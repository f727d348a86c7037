# @package llm
temperature: 1.0
