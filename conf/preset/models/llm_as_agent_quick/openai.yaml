# @package hydra.sweeper.params
llm.model: gpt-5.4-nano,gpt-5.4,gpt-5.4-mini
