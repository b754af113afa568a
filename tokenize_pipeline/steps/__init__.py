"""The five steps, a folder for each. `graph.py` joins them.

A step's `plan` finds what is cached and why the rest is stale, and its `build` makes the rest. Planning imports
nothing heavy, so that a run with nothing to do is quick. So each `step.py` imports its driver late.
"""
