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
  - optional preset/env: ${agent}/${env}  # the form that an environment takes for this agent
  - optional preset/agent: ${experiment}/${env}/${agent}  # and for this agent in this environment
  - optional preset/gate: ${experiment}/${env}/${agent}/${gate}  # and for its gate
  - optional preset/llm: ${agent}/${llm}  # and that a model takes
  - optional preset/models: ${experiment}/${llm}  # the models that this experiment sweeps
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
earlier: null  # studies, Optuna files or CSV files whose runs guide the search: see docs/reference.md#earlier-runs

variants: 3  # the variants that are tried in each cycle
tune: [agent.*, rewards.*]  # the settings that may change; patterns such as agent.* work
engine: auto  # compiled, generic, or auto: compiled wherever it can be

training:  # the length of a trial, which trains and evaluates one variant on one seed
  episodes: 500  # training episodes
  steps: null  # training steps, which replace episodes for a deep agent and for any agent in segments
  eval_episodes: 100  # episodes that the trained policy plays in the real environment
  threshold: null  # the training return that the metric steps_to_threshold waits for

patch:  # limits on what one variant may change; null is no limit
  changes: null  # it must change exactly this many settings
  groups: {}  # as NAME: [SETTING, ...]; it must change exactly one setting of each group
  max_change: null  # the largest change to a number, as a share of its value
  explained: false  # true refuses a variant that has no explanation

segments:  # one agent keeps training from cycle to cycle: see docs/online-shaping.md
  enabled: false  # true trains in segments of training.steps
  keep: 2  # the latest checkpoints that stay on disk, besides the warm start

warm_start:  # what the first segment starts from; with no checkpoint and no planner, it starts from scratch
  checkpoint: null  # a study's folder, one of its checkpoints, or a Stable-Baselines3 model file
  planner: null  # the settings of an agent whose actions agent=td3_bc learns to copy
  steps: 400000  # the steps that the planner labels
  updates: 50000  # updates of the actor on those labels
  kept: 30000  # further steps, which fill the replay buffer
  critic_updates: 3000  # updates of the critics on that buffer

language:  # for a task in words: see docs/language.md
  labels: llm  # who compares the pairs of short trajectories: llm, person, or a CSV or JSONL file
  comparisons: 40  # the number of pairs
  clip_steps: 3  # the steps in each trajectory
  gather_steps: 60000  # the steps of exploration from which they are cut
  clauses_shown: 1  # how many of the differences between two trajectories a model is shown; null shows all
  encoder: sentence-transformers/all-MiniLM-L6-v2  # any text model's name, or a folder
  robust: true  # false trains one head in place of an ensemble
  min_relevance: 0.15  # the least weight of a phrase that is unrelated to the task; 1 treats all alike
  model_type: null  # your own subclass of the reward model, as file.py:Class
  reward_model: null  # a saved one, or its study's folder, to use as it is
  optimistic: true  # true shifts the reward so that the best step earns 0, and untried steps look good; false centres it
  only_liked_subgoals: false  # true offers only subgoals that the reward model rates above average
  library: null  # a JSON file of skills, to draw on and add to
  observations: []  # a name for each number, where llmrl has no words for the environment
  actions: []  # a phrase for each discrete action, or a name for each continuous one
  ending: the episode ends  # what it means when that environment terminates
  versions: {}  # easier versions of the environment for a curriculum, as NAME: {meaning: ..., env: {KEY: VALUE}}

published:  # what the ProPS paper's prompts say of a task; its file in conf/env fills these in
  optimum: null  # the score to aim at; it is the paper's hint, and may be out of reach or too low
  step_size: null  # the size of change to try
  warmup: null  # random policies that are scored before the first prompt
  description: null  # of the observations, actions and rewards
  rules: false  # true takes the paper's version of a task where ours differs: a slippery cliff

objective:  # what a variant must improve
  metric: score  # any metric, such as success_rate: see docs/reference.md#metrics
  goal: null  # maximize or minimize; null is enough for the score or the success rate
  bounds: null  # [lowest, highest] that the metric can be, so that no interval passes them; null is [0, 1] for a rate

# Metrics that must not get much worse, as NAME: {goal: minimize, margin: 0.05, limit: null}.
# Each may be worse than the current best by the margin, and than the baseline by the limit (null is the margin).
# NAME: null removes one.
guardrails: {}

test_seeds: 50  # held-out seeds for the final test; under gate=race, null lets the budget decide
ablation_seeds: 16  # seeds on which each change is undone in turn; 0 skips that, and so does null unless agent.edit names files

budget:  # hard caps; null is no cap
  trainings: null  # all the trainings of a study, where one that is stopped early counts in part; it chooses gate=race unless you name a gate
  cycles: 6  # rounds of proposing and judging variants
  env_steps: null  # environment steps, in training and evaluation
  minutes: null  # real time, from the plan to the end of the ablation
  llm_calls: null  # requests to the model, retries included
  tokens: null  # tokens in prompts and replies
  usd: auto  # dollars at list prices; auto is $5 for a paid model: see docs/reference.md#the-default-cap
  episodes: null  # episodes before the final test

limits:  # a trial that passes a limit fails, and the study goes on
  seconds: 600  # the time of one trial
  memory_mb: 4096  # the memory of one trial
  disk_mb: 10240  # for all of a script's trials; past it, the oldest lose their large files

snapshot:  # trials run from a copy of your project: see docs/reference.md#snapshots
  include: []  # paths or patterns that trials read, and that look like earlier output
  ignore: []  # those that trials do not read, so that they may change

trials_per_job: null  # the trials in one job of the launcher; null suits the cores, and on a cluster is all the seeds of a variant
gpus: []  # this machine's GPUs by number, one for each job; name one twice to let two jobs share it

tracking:  # MLflow: see docs/mlflow.md
  uri: auto  # any MLflow tracking URI; auto is MLFLOW_TRACKING_URI, or else sqlite:///mlruns/mlflow.db; null switches MLflow off
  experiment: llmrl  # the name of MLflow's experiment
