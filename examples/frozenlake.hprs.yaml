# Requirements for env=frozenlake, whose state is 4 * row + column. See docs/reference.md.
specs:
  - ensure "in_hole" <= 0
  - achieve "distance" <= "goal_radius"
  - encourage "column" <= "safe_column"

constants:
  - {name: goal_radius, value: 0.5, description: Steps from the goal that count as arriving}
  - {name: safe_column, value: 2, description: Holes crowd the right edge}

variables:
  - {name: column, fn: state % 4, min: 0, max: 3}
  - {name: distance, fn: 6 - state // 4 - column, min: 0, max: 6}
  - {name: in_hole, fn: "state in (5, 7, 11, 12)", min: 0, max: 1}
