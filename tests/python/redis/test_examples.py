"""The programs in examples/ print what they should, however often they are run."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
OUTPUTS = {
    "inbox.py": [
        "delivered: ['Lunch?', 'Are you there?']",
        "delivered: ['Are you there?']",
        "delivered: []",
    ],
    "ranking.py": [
        "north: 1. ada 480, 2. bo 450, 3. ed 120",
        "south: 1. cy 520, 2. di 280",
        "world: 1. cy 520, 2. ada 480, 3. bo 450",
        "around di: 3. bo 450, 4. di 280, 5. ed 120",
    ],
    "sessions.py": [
        "updated: True",
        "session: {'user': 'ada', 'theme': 'dark'}",
        "minutes left: 30",
        "updated after logging out: False",
        "session: {}",
    ],
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_output(url, name):
    for _ in range(2):
        output = subprocess.check_output(
            [sys.executable, EXAMPLES / name, url], text=True
        )
        assert output.splitlines() == OUTPUTS[name]
