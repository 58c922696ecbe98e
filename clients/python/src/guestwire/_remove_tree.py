"""Removes a tree that commands have created, for the adapters that clean up a folder after use."""

import math

from . import aio
from ._system_path import SYSTEM_PATH


async def remove_tree(vm: aio.VM, path: str, user: str | None = None) -> None:
    """Removes a tree, even if it has read-only folders, as Go's module cache does. `path` must be absolute."""
    try:
        await vm.files.remove(path, recursive=True, ignore_missing=True, user=user)
    except PermissionError:
        # find follows no link, and changes each folder before it looks inside. If it fails, so does the removal.
        line = 'find "$1" -type d ! -perm -700 -exec chmod u+rwx {} ";" >/dev/null 2>&1'
        await vm.exec(["/bin/sh", "-c", line, "sh", path], cwd="/", env=SYSTEM_PATH, user=user, timeout=math.inf)
        await vm.files.remove(path, recursive=True, ignore_missing=True, user=user)
