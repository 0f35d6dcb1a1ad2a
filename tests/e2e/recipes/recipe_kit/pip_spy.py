"""Loaded by a test venv's Python: records each call of pip, and points its https:// arguments at ~/web/."""

import json
import os
import sys

if sys.orig_argv[1:3] == ["-m", "pip"]:
    home = os.environ["HOME"]
    horovod = {name: value for name, value in os.environ.items() if name.startswith("HOROVOD_")}
    with open(f"{home}/pip-calls", "a") as log:
        print(json.dumps({"args": sys.argv[1:], "horovod": horovod}), file=log)
    # git+https:// stays, as git's own configuration redirects it.
    sys.argv[:] = [word if "git+" in word else word.replace("https://", f"file://{home}/web/") for word in sys.argv]
