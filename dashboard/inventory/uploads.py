"""Uploaded node files, kept between their preview and their import."""

import shutil
import time
import uuid
from pathlib import Path

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile

from dashboard.base.refusals import NotFound

KEEP_SECONDS = 3600


def _folder() -> Path:
    return Path(settings.DATA_DIR) / "uploads"


def kept_name(file: UploadedFile) -> str:
    """Django has removed any folder part."""
    return (file.name or "upload")[-60:]


def keep(file: UploadedFile) -> uuid.UUID:
    key = uuid.uuid4()
    (_folder() / key.hex).mkdir(parents=True)
    with (_folder() / key.hex / kept_name(file)).open("wb") as copy:
        copy.writelines(file.chunks())
    return key


def find(key: uuid.UUID) -> Path:
    for path in _folder().glob(f"{key.hex}/*"):
        return path
    raise NotFound("That upload was already imported, or is more than an hour old. Choose the file again.")


def discard(key: uuid.UUID) -> None:
    shutil.rmtree(_folder() / key.hex, ignore_errors=True)


def discard_old_uploads() -> None:
    for folder in _folder().glob("*"):
        if time.time() - folder.stat().st_mtime > KEEP_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
