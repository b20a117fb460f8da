"""Makes a clone work on Windows in a folder whose name is not ASCII.

An editable install names the clone in a .pth file, in UTF-8, and Python 3.11 reads that file in the system's code page.
"""

import base64
import hashlib
import re
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AsciiPathHook(BuildHookInterface):
    def finalize(self, version, build_data, artifact_path):
        if version != "editable" or self.root.isascii():
            return
        with ZipFile(artifact_path) as wheel:
            files = {name: wheel.read(name) for name in wheel.namelist()}
        pth, record = (next(name for name in files if name.endswith(end)) for end in (".pth", "/RECORD"))
        files[pth] = f"import sys; sys.path.append({str(Path(self.root, 'src'))!a})\n".encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(files[pth]).digest()).rstrip(b"=").decode()
        entry = f"{pth},sha256={digest},{len(files[pth])}"
        files[record] = re.sub(rf"(?m)^{re.escape(pth)},.*", entry, files[record].decode()).encode()
        with ZipFile(artifact_path, "w") as wheel:
            for name, content in files.items():
                wheel.writestr(name, content)
