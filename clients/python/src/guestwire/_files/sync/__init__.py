"""Makes one tree of files match another, in either direction, by sending only what differs."""
