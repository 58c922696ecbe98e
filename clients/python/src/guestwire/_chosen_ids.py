from ._records import Info

_MAX_REMEMBERED = 4096


class ChosenIds:
    """The instance under which this client first sent each of its latest chosen ids.

    A later start under one of them names that instance, so a guest that has gone back to a snapshot refuses it where
    it would otherwise run it again.
    """

    def __init__(self) -> None:
        self._instances: dict[str, str] = {}
        self._first_instance_id = ""

    def instance_of(self, id: str, info: Info) -> str | None:
        """None for an id that is new, as all are once the backend has started afresh."""
        if info.first_instance_id != self._first_instance_id or not info.first_instance_id:
            self._instances.clear()
        self._first_instance_id = info.first_instance_id
        return self._instances.get(id)

    def remember(self, id: str, instance_id: str) -> None:
        self._instances[id] = instance_id
        if len(self._instances) > _MAX_REMEMBERED:
            del self._instances[next(iter(self._instances))]

    def forget(self, id: str) -> None:
        self._instances.pop(id, None)
