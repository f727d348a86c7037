defaults:
  - override /agent: script

task: Keep CartPole-v1's pole upright for as long as possible, up to 500 steps.

objective:
  bounds: [0, 500]  # of the score

budget:
  trainings: 40

agent:
  command: >-
    {python} train.py --seed {seed} --out {dir}
    --lr {lr} --gamma {gamma} --clip {clip} --ent-coef {ent_coef} --epochs {epochs}
  evaluate: "{python} evaluate.py {trained}/model.npz --seed {seed}"
  edit: [ppo.py, train.py]
  knobs:
    lr: {value: 0.01, low: 0.001, high: 0.03, scale: log, meaning: "Adam's learning rate, decayed linearly."}
    gamma: {value: 0.97, low: 0.9, high: 0.995, scale: near_high, meaning: The discount factor.}
    clip: {value: 0.2, low: 0.1, high: 0.3, meaning: PPO's clip range.}
    ent_coef: {value: 0.01, low: 0, high: 0.05, scale: near_low, meaning: The weight of the entropy bonus.}
    epochs: {value: 4, low: 2, high: 8, meaning: Passes over each rollout.}
