"""Feeding published shards to training. It imports neither Dagster nor, until tensors are asked for, PyTorch."""
