"""Plans that worked, kept to run again: skills, the plan cache, and the choice between them and a planner."""
