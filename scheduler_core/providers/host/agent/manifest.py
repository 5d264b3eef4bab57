"""Prints the files of every module that the agent needs, by their names under a folder of modules."""

import json
import sys
from importlib import import_module
from pathlib import Path

# Loaded only on first use, so importing the agent does not reveal them.
LATE_MODULES = ("concurrent.futures.thread", "encodings.idna", "grp", "pwd", "runpy")


def module_files() -> dict[str, str]:
    for name in (".probe", ".server", ".supervisor", *LATE_MODULES):
        import_module(name, __package__)
    files: dict[str, str] = {}
    for name, module in list(sys.modules.items()):
        location = vars(module).get("__file__")
        if "." in name or name == "__main__" or not location:
            continue
        path = Path(location)
        if path.stem == "__init__":  # all of a package, since it too may load parts of itself late
            root, paths = path.parent.parent, list(path.parent.rglob("*"))
        else:
            root, paths = path.parent, [path, *path.parent.glob(f"__pycache__/{path.stem}.*")]
        files |= {str(file.relative_to(root)): str(file) for file in paths if _is_loadable(file)}
    return files


def _is_loadable(path: Path) -> bool:
    return path.name.endswith((".py", ".so", f".{sys.implementation.cache_tag}.pyc"))


if __name__ == "__main__":
    print(json.dumps(module_files()))
