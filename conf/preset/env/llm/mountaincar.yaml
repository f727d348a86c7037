# @package _global_
task: >-  # shown only with agent.describe=true
  Drive a weak car out of a valley to the flag at position 0.5, on the right hill. It must rock to
  and fro to gain speed. The state is its position and velocity. Action 0 accelerates left, 1 coasts
  and 2 accelerates right. Every step pays -1.
