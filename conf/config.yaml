# Later entries win: an environment sets its own task, training length, rewards and guardrails.
defaults:
  - _self_
  - rewards: native
  - env: gridworld
  - agent: q_learning
  - llm: local
  - proposer: llm
  - gate: auto
  - experiment: grid_loop
  - optional preset: ${experiment}/${proposer}  # the form that a proposer takes in this experiment
  - optional preset/rewards: ${experiment}/${rewards}  # likewise for these rewards
  - optional preset/agent: ${experiment}/${env}/${agent}  # and for this agent in this environment
  - optional preset/gate: ${experiment}/${env}/${agent}/${gate}  # and for its gate
  - optional preset/env: ${agent}/${env}  # the form that an environment takes for this agent
  - optional preset/llm: ${agent}/${llm}  # and that a model takes
  - optional project: own  # project.yaml in your --config-dir
  - hydra: [llmrl]
  - override hydra/sweeper: llmrl
  - override hydra/launcher: joblib
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0  # the master seed, from which every other is derived
task: Earn the highest return.  # the sentence that tells the model what the agent is for
notes: []  # your own advice to the model, one sentence each
start: null  # a study folder, a candidate file or a plain file of values, which become the baseline
earlier: null  # studies, Optuna files or CSV files whose runs guide the search: see docs/scripts.md

variants: 3  # patches tried in each cycle
tune: [agent.*, rewards.*]  # the knobs that a patch may change
engine: auto  # compiled, generic, or auto: compiled wherever it can be

training:  # the length of a trial
  episodes: 500  # of training
  steps: null  # a deep agent trains for these instead, and so does any agent in a segment
  eval_episodes: 100  # played by the trained policy, on the true environment
  threshold: null  # the training score that steps_to_threshold waits for

patch:  # limits on one patch; null sets none
  changes: null  # exactly this many knobs
  groups: {}  # as NAME: [KNOB, ...]; exactly one knob from each
  max_change: null  # the share of its value by which a number may move
  explained: false  # whether an empty explanation is refused

segments:  # one agent trains on from cycle to cycle: see docs/online-shaping.md
  enabled: false  # true trains in segments of training.steps
  keep: 2  # the latest checkpoints that stay on disk, besides the warm start

warm_start:  # what the first segment begins from; with neither of the first two, from scratch
  checkpoint: null  # a study's folder, one of its checkpoints, or a Stable-Baselines3 model file
  planner: null  # the settings of an agent whose actions agent=td3_bc learns to copy
  steps: 400000  # that the planner labels
  updates: 50000  # of the actor, on those labels
  kept: 30000  # further steps, which fill the replay buffer
  critic_updates: 3000  # on that buffer

language:  # for a task in words: see docs/language.md
  labels: llm  # who compares clips: llm, person, or a CSV or JSONL file
  comparisons: 40  # the pairs of clips that are compared
  clip_steps: 3  # the length of a clip
  gather_steps: 60000  # of exploring play, from which the clips are cut
  clauses_shown: 1  # of those in which two clips differ, to a model; null shows all
  encoder: sentence-transformers/all-MiniLM-L6-v2  # any text model's name, or a folder
  robust: true  # false trains one head in place of an ensemble
  min_relevance: 0.15  # how much a clause may matter that is far from the sentence in meaning; 1 treats all alike
  model_type: null  # your own subclass of the reward model, as file.py:Class
  reward_model: null  # a saved one, or its study's folder, to use as it is
  optimistic: true  # the best step is paid 0, so that what is untried looks good; false, the average
  only_liked_subgoals: false  # true offers the guide only clauses that the reward model puts above average
  library: null  # a JSON file of skills, to draw on and add to
  observations: []  # a name for each number, where llmrl has no words for the environment
  actions: []  # likewise a clause for each discrete action, or a name for a continuous one
  ending: the episode ends  # what it means when that environment terminates
  versions: {}  # easier ones for a curriculum, as NAME: {meaning: ..., env: {KEY: VALUE}}

published:  # what the ProPS paper's prompts say of a task; its file in conf/env fills these in
  optimum: null  # the score to aim at
  step_size: null  # the size of change to try
  warmup: null  # random policies that are scored before the first prompt
  description: null  # of the observations, actions and rewards
  rules: false  # true takes the paper's version of a task where ours differs: a slippery cliff

objective:  # what a variant must improve
  metric: score  # any of those in docs/agents.md
  goal: null  # maximize or minimize; null will do for a score or a success rate
  bounds: null  # [lowest, highest] that the metric can be, so that no interval passes them; null is [0, 1] for a rate

# Metrics that must not get much worse, as NAME: {goal: minimize, margin: 0.05, limit: null}.
# The margin is against the incumbent. The limit is against the baseline, and null means the margin.
# NAME: null removes one.
guardrails: {}

test_seeds: 50  # for the sealed test; under gate=race, null lets the budget decide
ablation_seeds: 16  # 0 skips the ablation, and so does null unless agent.edit names files

budget:  # hard caps; null is no cap
  trainings: null  # all that a study trains, a stopped run by its share; with no gate named it chooses gate=race
  cycles: 6  # of the search
  env_steps: null  # of training and evaluation, in every stage
  minutes: null  # from the plan to the end of the ablation
  llm_calls: null  # retries included
  tokens: null  # of prompts and replies
  usd: auto  # dollars, at list prices; auto is 5 for a paid model, over a study or a whole sweep
  episodes: null  # all that come before the sealed test

limits:  # a trial that passes its time or memory fails alone
  seconds: 600  # for one trial
  memory_mb: 4096  # likewise
  disk_mb: 10240  # for all of a script's trials; past it, the oldest lose their large files

snapshot:  # trials run from a copy of your project: see docs/reference.md
  include: []  # paths or patterns that trials read, and that look like earlier output
  ignore: []  # those that trials do not read, so that they may change

trials_per_job: null  # that a launcher runs at a time; null suits the cores; on a cluster, a whole variant
gpus: []  # this machine's GPUs by number, one for each job; name one twice to let two jobs share it

tracking:  # MLflow: see docs/mlflow.md
  uri: auto  # any MLflow tracking URI; auto is MLFLOW_TRACKING_URI, or else sqlite:///mlruns/mlflow.db; null switches MLflow off
  experiment: llmrl  # the name of MLflow's experiment
