"""Targets, dialers, and the two wire protocols, frames and HTTP/2. This package does not decode the messages."""
