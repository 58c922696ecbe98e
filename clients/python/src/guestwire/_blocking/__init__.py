"""The blocking API, which runs the asyncio one on a thread of its own."""
