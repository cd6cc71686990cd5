"""The record of each run, from which its state is rebuilt."""
