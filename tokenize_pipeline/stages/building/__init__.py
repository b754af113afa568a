"""The driver's side of building an artifact: cut the work into units, and put their results together."""
