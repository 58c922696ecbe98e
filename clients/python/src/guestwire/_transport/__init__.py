"""Targets, dialers and HTTP/2. It knows nothing of the messages."""
