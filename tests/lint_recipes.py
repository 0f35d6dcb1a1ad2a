#!/usr/bin/python3
"""Shellcheck the script of each recipe: lint_recipes.py [RECIPE.toml...], by default the built-in ones."""

import subprocess
import sys
import tomllib
from pathlib import Path

BUILT_IN = Path(__file__).resolve().parents[1] / "config" / "recipes"


def as_shell_file(recipe: Path) -> str:
    """The script as a worker meets it, placed so that line numbers are those of the TOML file."""
    text = recipe.read_text()
    table = tomllib.loads(text)
    # Not exported, so that a parameter which the script never reads is a finding.
    parameters = "".join(f'; {name}="$1"' for name in table.get("parameters", {}))
    lines_before = text.partition(table["script"])[0].count("\n") if table["script"] in text else 1
    return f"set -eE{parameters}" + "\n" * max(lines_before, 1) + table["script"]


def is_clean(recipe: Path) -> bool:
    """Print shellcheck's findings on a recipe, if it has any."""
    result = subprocess.run(["shellcheck", "--shell=bash", "--format=gcc", "-"],
                            input=as_shell_file(recipe), stdout=subprocess.PIPE, text=True)
    for finding in result.stdout.splitlines():
        print(f"{recipe}{finding.removeprefix('-')}")
    return result.returncode == 0


def main() -> int:
    recipes = [Path(name) for name in sys.argv[1:]] or sorted(BUILT_IN.glob("*.toml"))
    if not recipes:
        sys.exit(f"no recipes in {BUILT_IN}")
    return 0 if all([is_clean(recipe) for recipe in recipes]) else 1


if __name__ == "__main__":
    sys.exit(main())
