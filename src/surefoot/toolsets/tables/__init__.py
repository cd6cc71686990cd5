"""SQL over the tables in a folder's files, on DuckDB.

`sources` finds the tables, `formats` reads a file into a grid of text, `layout` finds its header, and `cells` and
`columns` give it types. `scanning` does the same for a large CSV file where it lies. `warehouse` holds the result,
inside the process that `worker` runs. `sql` is the tool, `query` checks and rewrites what it is asked, and `briefing`
describes the tables to the planner.
"""
