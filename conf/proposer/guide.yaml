# Offers the language reward, skills, a curriculum and exploration goals, one in each cycle.
type: llmrl.proposers.guide:Guide
use_reward_model: ${oc.select:use_reward_model,true}
use_skill_decomposition: ${oc.select:use_skill_decomposition,true}
use_curriculum: ${oc.select:use_curriculum,true}
use_exploration_guide: ${oc.select:use_exploration_guide,true}
intrinsic_reward_scale: ${oc.select:intrinsic_reward_scale,0.5}
exploration_fraction: ${oc.select:exploration_fraction,0.1}
language_weight: 1.0  # at which the language reward is offered
tries: 1  # how often the model is asked for a piece that has not been kept
