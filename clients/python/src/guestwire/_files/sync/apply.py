"""Applies a sync's plan to the destination.

1. Unlock the folders in which something will change: give their owner full access.
2. Remove entries, deepest first.
3. Create folders, shallowest first.
4. Set the modes and times of existing files, and then send the content.
5. Give the folders their final modes, deepest first. This step runs even after a failure.
"""

import dataclasses
import itertools
import stat

from ..._tasks import background, cleaning_up, finishes
from ..entry import RESTORE_MODES_SECONDS, Entry
from ..transfer import Transfer
from .plan import Plan
from .side import Side

# These errors are ignored when a folder is unlocked or locked again. Another user's folder is left unchanged.
_REFUSED = ("EPERM", "EACCES", "EROFS", "ENOENT")


async def apply(plan: Plan, destination: Side, transfer: Transfer, new_top: Entry | None) -> None:
    """Applies the plan. `new_top` is the top folder to create, if the destination does not exist."""
    locked = _locked_folders(plan)
    final_modes = {folder.path: folder for folder in locked}
    try:
        if new_top:
            await destination.make_with_parents(destination.top, new_top.mode | stat.S_IRWXU)
            final_modes[""] = new_top
        for level in _by_depth([dataclasses.replace(each, mode=each.mode | stat.S_IRWXU) for each in locked]):
            await destination.set_modes(level, _REFUSED)
        for level in reversed(_by_depth(plan.remove + plan.unshare)):
            await destination.remove(level)
            # Forget the modes of removed folders. A link may take their place, and chmod would follow it.
            for removed in level:
                final_modes.pop(removed.path, None)
        for level in _by_depth(plan.make_folders):
            await destination.make_folders(level)
            final_modes.update((folder.path, folder) for folder in level if _is_locked(folder))
        final_modes.update((folder.path, folder) for folder in plan.folder_modes)
        await destination.set_modes(plan.file_modes, ("ENOENT",))
        await destination.set_times(plan.file_times)
        await transfer.send(plan.send)
    except BaseException:
        with cleaning_up():
            await finishes(background(_set_folder_modes(destination, final_modes, plan)), RESTORE_MODES_SECONDS)
        raise
    await _set_folder_modes(destination, final_modes, plan)


def _locked_folders(plan: Plan) -> list[Entry]:
    """Returns the destination's folders in which something will change but to which the owner lacks full access."""
    parents = {entry.path.rpartition("/")[0] for entry in (*plan.send, *plan.make_folders, *plan.remove)}
    folders = plan.existing_folders.values()
    return [folder for folder in folders if folder.path in parents and _is_locked(folder)]


def _is_locked(folder: Entry) -> bool:
    return folder.mode & stat.S_IRWXU != stat.S_IRWXU


async def _set_folder_modes(destination: Side, folders: dict[str, Entry], plan: Plan) -> None:
    """Sets the folders' final modes, deepest first, since a folder's mode may block access to those inside it."""
    changed = {folder.path for folder in plan.folder_modes}
    for level in reversed(_by_depth(list(folders.values()))):
        await destination.set_modes([folder for folder in level if folder.path in changed], ("ENOENT",))
        await destination.set_modes([folder for folder in level if folder.path not in changed], _REFUSED)


def _by_depth(entries: list[Entry]) -> list[list[Entry]]:
    def depth(entry: Entry) -> int:
        return entry.path.count("/")

    return [list(level) for _, level in itertools.groupby(sorted(entries, key=depth), depth)]
