"""What the API accepts as a request's body."""

from pydantic import BaseModel, ConfigDict


class Body(BaseModel):
    """Refuses unknown fields, so that a misspelt one is never silently ignored."""

    # Not ninja's Schema, which reads attributes and would take a list or a number for an empty object.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
