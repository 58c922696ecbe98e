"""Calls in the Connect protocol, repeated across lost connections."""
