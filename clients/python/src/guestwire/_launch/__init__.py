"""Guests that come from a launcher: a command that prints a target and runs until it is interrupted."""
