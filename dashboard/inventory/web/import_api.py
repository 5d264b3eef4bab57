"""Importing a file through the API."""

import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile

from ninja import Query, Router, Schema
from pydantic import BaseModel, Field

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.refusals import Invalid
from dashboard.inventory import importing
from dashboard.inventory.web.api import SourceOut, source_out
from scheduler_core.formats.tabular.choices import parse_uses

router = Router(tags=["Sources and server groups"])

_FILE_AS_BODY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


class ImportParameters(Schema):
    simulate: bool = False
    prices: bool = False
    column: list[str] = Field([], description="What a column is, such as RAM=memory_mib. Remembered for the source")
    sheet: str = ""


class ImportOut(BaseModel):
    source: SourceOut
    columns: dict[str, str | None] = Field(description="What each column of a table was read as, or null")


@router.post("/sources/{name}/import", response=ImportOut, openapi_extra={"requestBody": _FILE_AS_BODY})
def import_file(request: UserRequest, name: str, given: Query[ImportParameters]) -> ImportOut:
    """Makes or replaces the source from the file in the body. A 422 has a line for each kind of fault."""
    require_admin(request.user)
    if request.content_type == "multipart/form-data":
        raise Invalid("Send the file itself as the body, as curl --data-binary @FILE does.", fields=[])
    options = importing.ImportOptions(name, given.simulate, given.prices, parse_uses(given.column), given.sheet)
    replaces = options.replaced_source()
    with NamedTemporaryFile() as file:
        shutil.copyfileobj(request, file)
        file.flush()
        report = importing.examine_file(Path(file.name), options, replaces)
    source = importing.import_report(report, options)
    columns = {it.heading: (it.use and it.use.name) or None for it in report.table.columns} if report.table else {}
    return ImportOut(source=source_out(request.user, source), columns=columns)
