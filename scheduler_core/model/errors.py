"""Faults in what a user gave us. Each message is a sentence fit to show them."""


class InvalidInput(ValueError):
    """A request, file or setting that cannot be used. `fields` are the paths at fault, such as `resources.gpus`."""

    def __init__(self, message: str, *fields: str) -> None:
        super().__init__(message)
        self.fields = fields


class LockedField(InvalidInput):
    """A request changes a field that its template locks."""
