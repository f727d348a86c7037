# Requirements for env=warehouse. See docs/reference.md.
specs:
  - ensure "collision" <= 0
  - achieve "pose_error" <= "approach_dist"
  - achieve "room" >= "laser_safe"
  - achieve abs "misalignment" <= "yaw_comfort"
  - encourage abs "speed" <= "v_comfort"
  - encourage abs "turn" <= "omega_comfort"
  - encourage "dist_to_goal" <= "pos_comfort"
  - encourage "dist_to_goal" <= "near_goal"
  - encourage "dist_to_goal" <= "very_near_goal"

constants:
  - {name: approach_dist, value: 2.0, description: The pose error that counts as having approached}
  - {name: laser_safe, value: 1.5, description: Metres of room that count as safe}
  - {name: yaw_comfort, value: 0.35, description: Radians off the goal's heading that count as aligned}
  - {name: v_comfort, value: 0.6, description: The highest comfortable speed}
  - {name: omega_comfort, value: 0.4, description: The highest comfortable rate of turn}
  - {name: pos_comfort, value: 2.0, description: The outer ring round the goal}
  - {name: near_goal, value: 0.3, description: The middle ring round the goal}
  - {name: very_near_goal, value: 0.2, description: The inner ring round the goal}
  - {name: delta_dist_weight, value: 1.0, description: Higher makes the robot hurry}
  - {name: collision_penalty, value: 1.0, description: Higher makes the robot more cautious}

variables:
  - {name: success, fn: "state['goal']", min: 0, max: 1}
  - {name: collision, fn: "state['collision']", min: 0, max: 1}
  - {name: dist_to_goal, fn: "state['dist_to_goal']", min: 0, max: 15}
  - {name: misalignment, fn: "state['delta_yaw']", min: -3.14, max: 3.14}
  - {name: pose_error, fn: dist_to_goal + abs(misalignment) / 2, min: 0, max: 20}
  - {name: room, fn: "state['min_laser']", min: 0, max: 5}
  - {name: speed, fn: "state['robot_v']", min: -0.8, max: 0.8}
  - {name: turn, fn: "state['robot_omega']", min: -0.5, max: 0.5}
