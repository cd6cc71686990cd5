"""Recognises key files, by their names or by the private key that they hold.

The shell's keeper loads this for every command, so it imports little.
"""

import os
import re
import stat
from pathlib import Path

_SETTINGS = r"(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|plist|tfvars|pickle)"
_STAGE = r"(?:[-_. ](?:prod|production|dev|development|local|stage|staging|test|live))*"
_KEY_FILE = re.compile(
    rf"""
    \.env.* | .*\.env{_STAGE} | env(?=\.){_STAGE} | \.flaskenv | \.dev\.vars.*
    | [._]netrc | \.(?:npmrc|pypirc|pgpass|my\.cnf|s3cfg|boto|htpasswd|dockercfg|git-credentials|vault-token|token)
    | \.(?:ssh|gnupg|aws|azure|kube|docker) | kubeconfig(?:\.ya?ml)? | rclone\.conf
    | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | .*\.(?:key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfstate|secrets?)
    | surefoot\.toml | \.?mcp\.json | claude_desktop_config\.json | terraform\.tfvars
    | \.?(?:secrets|credentials){_STAGE} | \.secret
    | \.?(?:secrets?|credentials|creds|passwords?){_STAGE}\.(?:txt|csv|xlsx) | (?:.*[-_. ])?passwords\.(?:csv|json)
    | (?:.*[-_. ])?(?:secrets?|credentials?|creds|service[-_]?account(?:[-_]?key)?){_STAGE}\.{_SETTINGS}
    | (?:.*[-_. ])?(?:token|(?:api|access|secret|private)[-_ ]?keys?){_STAGE}\.(?:txt|csv|{_SETTINGS})
    | client_secret.*\.json | \.?(?:o?auth|(?:api|access|o?auth|refresh)[-_ ]?tokens){_STAGE}\.{_SETTINGS}
    """,
    re.VERBOSE | re.DOTALL,
)
_SAMPLE = re.compile(rf".*[-_.](?:example|sample|template|dist)(?:\.(?:env|{_SETTINGS}))?|(?:example|sample)[-_.].*")
# What editors, file managers and people add to the name of a copy: at its start, at its end, or before its ending.
_COPY_MARKS = [
    re.compile(mark)
    for mark in (
        r"^(?:\.?#|\._|copy of )|[~#]$",
        r"^\.(?=.*\.(?:sw[a-p]|un)$)|\.(?:sw[a-p]|un)$",
        r"(?:[-_. ]+(?:bak|bk|bkp|backup|old|orig|save|copy|tmp|new|gz|~?\d+)| ?\(\d+\))(?=(?:\.[a-z]\w*)?$)",
        r"(?<=.)\.txt$",
    )
]
_PRIVATE_KEY = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_HOLDS_KEY = re.compile(rb'^%b\r?$|"private_key" *: *"%b' % (_PRIVATE_KEY, _PRIVATE_KEY), re.MULTILINE)
_KEY_ENDINGS = {"", ".pem", ".crt", ".asc", ".priv", ".ovpn", ".json", ".txt", ".bak", ".old"}
_LARGEST_KEY = 20_000
_PAGE = 4_096


def is_key_name(name: str) -> bool:
    """Whether a folded name is that of a key file, or of a copy of one."""
    found = False
    while not _SAMPLE.fullmatch(name):
        found = found or bool(_KEY_FILE.fullmatch(name))
        mark = next((mark for mark in _COPY_MARKS if mark.search(name)), None)
        if mark is None:
            return found
        name = mark.sub("", name)
    return False


def holds_private_key(path: Path) -> bool:
    """Keys for SSH, TLS and service accounts go by any name. Source files and documents are not looked into."""
    if os.path.splitext(path.name.lower().rstrip("~"))[1] not in _KEY_ENDINGS:
        return False
    try:
        status = path.stat()
        # Whole pages may be a database, and closing a handle on that would drop this process's locks.
        is_small = status.st_size < _LARGEST_KEY and status.st_size % _PAGE != 0
        return stat.S_ISREG(status.st_mode) and is_small and bool(_HOLDS_KEY.search(path.read_bytes()))
    except OSError:
        return False
