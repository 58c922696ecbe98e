from ._records import Info

_MAX_REMEMBERED = 4096


class ChosenIds:
    """The instance under which this client first sent each of its latest chosen ids.

    A later start under one of them names that instance, so a guest that has gone back to a snapshot refuses it where
    it would otherwise run it again.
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
    """An id is new again once the backend has started afresh. Empty if the backend does not say when that is."""
    return f"{info.first_instance_id}/{chosen_id}" if chosen_id and info.first_instance_id else ""
