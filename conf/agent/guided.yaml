# An agent that takes guidance in words: see docs/language.md.
defaults: [q_learning, _self_]

type: llmrl.agents.guided:Guided

learner: table  # Q-learning; cmaes for linear policies; auto for cmaes wherever it can be

learning_rate: 0.3
discount: 0.95
epsilon_decay: 0.98

population: 12  # for cmaes: the policies in a generation
rollouts: 3  # the episodes that each of them plays
sigma: 1.0  # the first step size

skills: ""  # as "NAME: SUBGOAL; NAME: SUBGOAL"
goals: ""  # phrases that curiosity favours, divided by ;
curriculum: ""  # names from language.versions, divided by ;
intrinsic_reward_scale: 0.0
exploration_fraction: 0.0
advance_at: 0.8  # the share of the last ten episodes that must succeed to leave a version
experience: null  # a finished study of this agent, to go on from under a new instruction

knobs:
  skills: {kind: text, meaning: "Skills to do in order, each as name: subgoal, divided by ;."}
  goals: {kind: text, meaning: "Clauses that curiosity favours, divided by ;."}
  curriculum: {kind: text, meaning: "Easier versions to train in first, divided by ;."}
  intrinsic_reward_scale: {low: 0, high: 10, scale: near_low, meaning: "Higher seeks out novel states more."}
  exploration_fraction: {low: 0, high: 1, scale: near_low, meaning: "Higher takes more actions for novelty alone."}
