"""The PATH for the helper programs that an adapter runs in the guest."""

# An image's or a manifest's PATH may hold a folder that another user can write to. Root must run nothing from there.
SYSTEM_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
