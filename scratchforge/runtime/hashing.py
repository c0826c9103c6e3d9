"""Content hashes of files."""

import hashlib
from pathlib import Path

_HASH_LENGTH = 16  # Number of hexadecimal digits.


def hash_files(*paths: Path) -> str:
    """Return a truncated SHA-256 of the files' contents, in the given order. File names do not affect it."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:_HASH_LENGTH]
