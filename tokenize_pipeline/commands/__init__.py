"""What each command does. `cli/` only parses options and prints."""
