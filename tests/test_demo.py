import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

DEMO = Path(__file__).parent.parent / "examples" / "demo.py"


def run_demo(folder, *arguments):
    command = [sys.executable, DEMO, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_it_undoes_the_warp_of_a_given_photograph(tmp_path):
    Image.fromarray(data.coffee()).save(tmp_path / "coffee.jpg")
    run = run_demo(tmp_path, "coffee.jpg", "--size", "150")
    assert run.returncode == 0, run.stderr
    before, *_, after = map(float, re.findall(r"([\d.]+) dB", run.stdout))
    assert after > before + 10

    sheet = np.asarray(Image.open(tmp_path / "demo.png"), float)
    warped, restored = sheet[40:140, 12:162], sheet[40:140, 174:324]
    original = sheet[180:280, 174:324]
    assert 4 * np.abs(restored - original).mean() < np.abs(warped - original).mean()


def test_a_file_that_is_no_picture_gets_a_plain_error(tmp_path):
    (tmp_path / "notes.txt").write_text("no picture")
    run = run_demo(tmp_path, "notes.txt")
    assert run.returncode == 2
    assert "cannot use the photograph" in run.stderr
