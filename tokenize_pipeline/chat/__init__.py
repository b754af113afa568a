"""Conversations to ids and loss masks. No knowledge of runs."""
