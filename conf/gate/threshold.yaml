# No statistics: it accepts noise often. docs/results.md says how often.
type: llmrl.search.threshold:ThresholdGate
screen_seeds: 1  # on which the variants compete to be the nominee
val_episodes: 10  # played by the nominee and the incumbent, each trained on one fresh seed
accept_delta: 0.0  # how far the success rate may drop
accept_collision_delta: 0.0  # how far the collision or trap rate may rise
accept_reward_delta: 0.1  # how far the score must rise if neither rate moves
