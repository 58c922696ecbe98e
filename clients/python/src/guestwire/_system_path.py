"""The PATH for the helper programs that an adapter runs in the guest."""

# Root must not use an image's or a manifest's PATH, which may hold a folder that another user can write to.
SYSTEM_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
