# Fixed thresholds and no statistics, so it often accepts noise: see docs/results.md.
type: llmrl.search.threshold:ThresholdGate
screen_seeds: 1  # the shared seeds on which the variants are first compared
val_episodes: 10  # played by the best variant and the current best, each trained on one fresh seed
accept_delta: 0.0  # how far the success rate may drop
accept_collision_delta: 0.0  # how far the collision or trap rate may rise
accept_reward_delta: 0.1  # how far the score must rise if neither rate moves
