"""Whole processes, timed in turn on one corpus. docs/performance.md has the method and the figures."""
