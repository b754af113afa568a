"""The five steps as plain functions, the plan that `status` prints, and housekeeping.

A stage takes many languages and returns an outcome for each. Looking an artifact up imports nothing heavy,
so that a run with nothing to do is quick; the code that builds lives in `building/`.
"""
