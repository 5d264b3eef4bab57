"""A request as a database column."""

import json
from typing import Any

from django.db import models

from dashboard.base.encryption import decrypt, encrypt

_SEALED = "encrypted_env"


class RequestField(models.JSONField):
    """Its `machine.env` is encrypted in the database, and nowhere else."""

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        request = super().pre_save(model_instance, add)
        if not (env := (request.get("machine") or {}).get("env")):
            return request
        return request | {"machine": request["machine"] | {"env": None}, _SEALED: encrypt(json.dumps(env))}

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        request = super().from_db_value(value, expression, connection)
        if isinstance(request, dict) and _SEALED in request:
            request["machine"]["env"] = json.loads(decrypt(request.pop(_SEALED)))
        return request
