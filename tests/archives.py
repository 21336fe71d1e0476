"""Reading archives, and altering them as carefully as a forger would."""

import csv
import hashlib
import io
import json
from zipfile import ZipFile


def members_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows_of(path, member):
    return list(csv.DictReader(io.StringIO(members_of(path)[member].decode("utf-8-sig"), newline="")))


def rewritten(path, changes, sign=True):
    """A copy with some members replaced, or removed by None. With `sign`, the manifest is made to agree."""
    members = {name: data for name, data in (members_of(path) | changes).items() if data is not None}
    if sign:
        manifest = json.loads(members.pop("manifest.json"))
        manifest["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
        members["manifest.json"] = json.dumps(manifest)
    with ZipFile("altered.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return "altered.zip"


def edited(path, member, edit):
    """A signed copy in which `edit` has changed one JSON member in place."""
    edit(value := json.loads(members_of(path)[member]))
    return rewritten(path, {member: json.dumps(value).encode()})
