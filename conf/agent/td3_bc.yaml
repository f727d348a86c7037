# @package _global_
# TD3 whose actor is also drawn toward the actions that it has stored, so that it can improve on a
# warm start without forgetting it. Unlike the other deep agents', these defaults are llmrl's own,
# chosen for the warehouse. `imitation` is 1 over the alpha of Fujimoto and Gu (2021). The networks
# also see exp(-magnify * |x|) of each input, as a near obstacle is a tiny share of a laser's range.
defaults:
  - td3

agent:
  algorithm: TD3_BC
  imitation: 0.1
  actor_rate: 0.0001
  magnify: 15.0
  discount: 0.97
  first_layer: 128
  second_layer: 128
  train_freq: 16
  batch_size: 128
  tau: 0.02
  action_noise: 0.3
  kwargs: {buffer_size: 100000}
  knobs:
    imitation: {low: 0, high: 10, meaning: "Higher keeps the actor closer to its stored actions."}
    actor_rate: {low: 0.000001, high: 0.01, scale: log, meaning: "Higher changes the actor faster."}
    magnify: {low: 0, high: 100, meaning: "Higher makes the networks attend to numbers nearer 0."}
