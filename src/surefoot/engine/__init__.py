"""Running a plan: the evaluator decides, and the runner records and acts."""
