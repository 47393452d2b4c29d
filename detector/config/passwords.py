"""A password that is kept in a file."""

from pathlib import Path

from detector.errors import UsageError


def read_password(file: str) -> str:
    """Without the line end and the byte order mark that an editor may have added."""
    try:
        return Path(file).read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"cannot read the password file {file}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"the password file {file} is not UTF-8 text") from None
