"""What is found out before anything is spent: the plan, its cost, and the checks."""
