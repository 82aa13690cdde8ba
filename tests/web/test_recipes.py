"""Runs the very lines of docs/recipes.md."""

import json
import os
import re
import subprocess
from pathlib import Path

from app.cli.local import local_service

RECIPES = Path(__file__).parents[2] / "docs/recipes.md"
STRICT_CURL = (
    'set -e; curl() { command curl --silent --noproxy "*" --fail-with-body "$@"; echo; }\n'
)


def ids(reply):
    assert "warnings" not in reply
    return {item["item_id"] for item in reply["items"]}


def test_each_recipe_does_what_it_says(tmp_path):
    replies = []
    with local_service(f"sqlite:///{tmp_path}/a.db", "--no-refit") as service:
        for lines in re.findall(r"```sh\n(.*?)```", RECIPES.read_text(), re.DOTALL):
            env = os.environ | {"S": service.url}
            said = subprocess.check_output(["bash", "-c", STRICT_CURL + lines], env=env)
            replies.append(json.loads(said.splitlines()[-1]))
    _, home, item, child, shop, near, disliked, undone, signed_in = replies
    films = {"alien", "aliens", "totoro", "wall-e", "heat"}
    because, trending, newest, rest = map(ids, home["rows"])
    assert (because < {"aliens", "wall-e"}, trending, len(newest), len(rest)) == (
        True,
        {"heat"},
        1,
        1,
    )
    assert because | trending | newest | rest == films - {"alien"}
    assert ids(item) == {"totoro", "heat"}
    assert ids(child) == {"totoro", "wall-e"}
    assert ids(shop) == films - {"heat"}
    assert ids(near) == {"deli"}
    assert ids(undone) - ids(disliked) == {"totoro"}
    assert ids(signed_in) & films == {"aliens", "totoro"}
