_target_: hydra_plugins.llmrl_sweeper.StudySweeper
params: null  # sweeps written in a config file, as KEY: "1,2,3"
