"""Runs from before a study, which guide its search.

An entry of `earlier` is a path, or a map:

```yaml
earlier:
  - path: wandb_export.csv
    score: eval/mean_reward          # by default, the one column that is named like a return
    goal: maximize                   # needed where the column is no return
    study: ppo                       # in an Optuna file that holds several
    names: {lr: optimizer_step_size} # by default, found by name or by the script's flag
    where: {env_id: CartPole-v1}     # picks rows, by a value or a list of values
```

Rows with the same settings are averaged. A run that was pruned, stopped early or scored NaN counts
among the worst, and one that crashed or has no score is left out. Of over 300 configurations, the
best 100 and an even sample of the rest are kept. An llmrl study gives the numbers and choices of
its search, but not its code or its final test. The runs are copied into `spec.json`, so resuming
does not need their source.

Samplers first train up to three of the best earlier settings, and weigh each source by its rank
correlation with the study's own results. A model reads the best ten of each source and a sample of
the rest. `proposer=random` and `proposer=rules` ignore them.
"""
