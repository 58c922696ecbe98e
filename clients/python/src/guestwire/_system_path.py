"""Where an adapter looks for the programs that it runs for its own ends."""

# An image's or a manifest's PATH may hold a folder that another user can write to. Root must run nothing from there.
SYSTEM_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
