"""Takes the README's picture of the page, from a real reply of the default pair."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

QUESTION = "Write a Python function that tells whether a year is a leap year."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--width", type=int, default=1180)
    options = parser.parse_args()
    # A core for each model lets the draft prepare branches.
    flags = "--port 0 --no-history --temp 0 --mode ssd -t 1 --draft-threads 1 -m smollm2"
    command = [sys.executable, "-m", "ssd_local", "serve", *flags.split()]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            assert server.stderr is not None
            address = next(line for line in server.stderr if "in a browser" in line).split()[-1]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": options.width, "height": 680})
            page.goto(address)
            page.get_by_label("Message").fill(QUESTION)
            page.keyboard.press("Enter")
            expect(page.get_by_role("button", name="Retry")).to_be_enabled(timeout=300_000)
            page.screenshot(path=options.picture)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
