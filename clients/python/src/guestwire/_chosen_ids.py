from ._records import Info

_MAX_REMEMBERED = 4096


class ChosenIds:
    """Remembers the instance id under which each of the latest chosen ids was first sent.

    A later start under the same id names that instance. A guest that was restored from a snapshot, and has forgotten
    the first run, then refuses the start and does not run it again.
    """

    def __init__(self) -> None:
        self._instances: dict[str, str] = {}

    def get(self, key: str) -> str | None:
        return self._instances.get(key)

    def remember(self, key: str, instance_id: str) -> None:
        self._instances[key] = instance_id
        if len(self._instances) > _MAX_REMEMBERED:
            del self._instances[next(iter(self._instances))]

    def forget(self, key: str) -> None:
        self._instances.pop(key, None)


def key_of(chosen_id: str, info: Info) -> str:
    """Returns the key for a chosen id, or an empty string if the backend reports no `first_instance_id`.

    The key includes `first_instance_id`, because an id is new again once the backend has started afresh.
    """
    return f"{info.first_instance_id}/{chosen_id}" if chosen_id and info.first_instance_id else ""
