"""Time the console, queries and the report on a million events, and what watching costs.

cd tools && python -m speed.console [store] [browser] [watching] [judging] [--store FOLDER]
"""

import argparse
import json
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
import urllib.request
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path

import psutil

from linescan import Sender
from linescan.console.live import LiveView
from linescan.core.frame import Frame
from linescan.core.geometry import Span
from linescan.pipeline.report import Accounted, Report
from linescan.store.query import Query
from linescan.store.reader import FILE_NAME, StoreReader
from speed import large_store, scenes
from speed.daemon import latencies
from speed.running import camera, running

COMMAND = [sys.executable, "-m", "linescan"]
QUERIES = {
    "a piece": Query(piece="coil-500000"),
    "a common class in a piece": Query(piece="coil-500000", label="inclusion"),
    "a rare class in the large coil": Query(piece="coil-0", label="scratch"),
    "a high score": Query(min_score=0.9995),
    "ten seconds": Query(since="2027-01-15T09:00:00", until="2027-01-15T09:00:10"),
    "ten metres of the large coil": Query(piece="coil-0", from_m=5000, to_m=5010),
    "the gaps": Query(type="gap"),
}
# Each view's address, what it has once it is loaded, and what it asks of the API.
VIEWS = {
    "pieces": ("pieces", "tbody tr", ["running", "pieces?limit=60"]),
    "pieces that passed": ("pieces?verdict=pass", ".foot .empty", ["pieces?verdict=pass"]),
    "map of 200,000": (
        "piece?id=piece-0",
        "canvas[width]",
        ["pieces/piece-0", "pieces/piece-0/map"],
    ),
    "map of 1,000": ("piece?id=piece-200000", "canvas[width]", ["pieces/piece-200000/map"]),
    "a defect": (f"defect?id={0:024}", "dl", [f"defects/{0:024}"]),
}
for query in (
    "review=unreviewed",
    "order=least_certain&disagreed=true",
    "order=least_certain&class=inclusion",
    "piece=coil-0",
    "class=none-such",
    "review=rejected",
):
    VIEWS[f"review, {query}"] = (
        f"review?{query}",
        "dl, .foot .empty:text('No')",
        ["choices", f"defects?{query}"],
    )

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_PAN = """async () => {
    const [canvas, times] = [document.querySelector("canvas"), []];
    for (let step = 0; step < 21; step++) {
        const deltaY = step % 2 ? 10 : -10;
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: 500, bubbles: true }));
        await new Promise(requestAnimationFrame);
        times.push(performance.now());
    }
    return times.slice(1).map((time, index) => time - times[index]).sort((a, b) => a - b)[10];
}"""


def fetch(url):
    with _DIRECT.open(url) as reply:
        return reply.read()


@contextmanager
def served(folder):
    command = [*COMMAND, "serve", folder, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield (
                re.search(r"http://\S+", process.stderr.readline())[0],
                psutil.Process(process.pid),
            )
        finally:
            process.terminate()


def store(folder):
    print("| On a million events | CPU, ms | Wall, ms | Result |\n| --- | --- | --- | --- |")

    def timed(title, work, cpu=time.process_time, rounds=2):
        spent = []
        for _ in range(rounds):
            before = cpu(), time.monotonic()
            result = work()
            spent.append((cpu() - before[0], time.monotonic() - before[1]))
        cpu_ms, wall_ms = (1000 * min(each) for each in zip(*spent, strict=True))
        print(f"| {title} | {cpu_ms:.0f} | {wall_ms:.0f} | {result} |", flush=True)

    with StoreReader(folder) as reader:
        for title, query in QUERIES.items():
            timed(f"Query: {title}", lambda q=query: f"{len([*reader.events(q)]):,} events")
    with served(folder) as (url, server):
        for title, (*_, paths) in VIEWS.items():
            timed(
                f"API for {title}",
                lambda own=paths: f"{sum(len(fetch(f'{url}api/{p}')) for p in own) / 1e3:,.0f} kB",
                lambda: sum(server.cpu_times()[:2]),
            )
    report = [*COMMAND, "report", "coil-0", "--store", folder]
    timed(
        "`linescan report` of 200,000",
        lambda: f"{len(subprocess.check_output(report)) / 1e3:,.0f} kB",
        lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
        rounds=1,
    )


def browser(folder):
    from playwright.sync_api import sync_playwright

    print("| In Chromium | Wall, ms |\n| --- | --- |")
    with served(folder) as (url, _), sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page()
        page.goto(url)
        for title, (view, loaded, _) in VIEWS.items():
            page.goto("about:blank")
            page.goto(f"{url}#/{view}")
            wait = page.locator(loaded).first
            wait.wait_for(state="attached")
            print(f"| Loading {title} | {page.evaluate('performance.now()'):.0f} |", flush=True)
            if title == "map of 200,000":
                print(f"| A frame while zooming it | {page.evaluate(_PAN):.0f} |")


@contextmanager
def watcher(daemon):
    """Asks what the live view asks. It keeps time by the daemon's CPU, where that is slower."""
    stopping = threading.Event()

    def watch():
        for turn in cycle(range(4)):
            due = daemon.cpu_seconds + 0.25
            fetch(f"{daemon.url}/api/live?pictures=true")
            if turn == 0:
                fetch(f"{daemon.url}/api/pieces?limit=6")
                for defect in json.loads(fetch(f"{daemon.url}/api/defects?limit=8"))["items"]:
                    fetch(f"{daemon.url}/api/defects/{defect['id']}/picture?side=192")
            pause = 0.25
            while not stopping.wait(pause) and daemon.cpu_seconds < due:
                pause = 0.03
            if stopping.is_set():
                return

    thread = threading.Thread(target=watch)
    thread.start()
    yield
    stopping.set()
    thread.join()


def _seconds_a_line(daemon, sender, frames, seconds):
    first, spent = sender.line, daemon.cpu_seconds
    while daemon.cpu_seconds < spent + seconds:
        for frame in frames:
            sender.send(frame)
    sender.end()
    daemon.wait_for_lines(sender.line)
    return (daemon.cpu_seconds - spent) / (sender.line - first)


def watching(_, seconds=2, rounds=3):
    print("| At full load | Open console | Closed console |\n| --- | --- | --- |")
    for name in ("rail", "steel"):
        pixels = getattr(scenes, name)()
        frames = [pixels[top : top + 256] for top in range(0, len(pixels), 256)]
        with running(camera(0, name)) as daemon, Sender(daemon.endpoints[0], timeout=60) as sender:
            _seconds_a_line(daemon, sender, frames, 0.5)
            closed, opened = [], []
            for _ in range(rounds):
                for costs, beside in ((closed, nullcontext()), (opened, watcher(daemon))):
                    with beside:
                        costs.append(_seconds_a_line(daemon, sender, frames, seconds))
                time.sleep(3)  # Until the daemon has noticed that nobody watches.
        view, frame = LiveView(), Frame(frames[0], ("grey",))
        report = Report(accounted=[Accounted(Span(0, 256), "inspected", None, None)])
        notes = timeit.Timer(
            lambda v=view, f=frame, r=report: (v.add_frame(f, 0), v.add_report(r)),
            timer=time.process_time,
        )
        open_cost = statistics.median(a / b for a, b in zip(opened, closed, strict=True)) - 1
        closed_cost = notes.timeit(10_000) / 10_000 / (256 * min(closed))
        print(f"| `{name}` | {open_cost:+.1%} | {closed_cost:+.2%} |", flush=True)


def judging(folder):
    """How late one camera's events are, while its coil of 200,000 is judged again."""

    def post(daemon, path, body):
        headers = {"content-type": "application/json"}
        fetch(
            urllib.request.Request(f"{daemon.url}/api/{path}", json.dumps(body).encode(), headers)
        )

    def review(daemon):
        post(daemon, "reviews", {"by": "tool", "reviews": [{"id": f"{0:024}", "decision": None}]})

    def rename(daemon):
        def name():
            with StoreReader(folder) as reader:
                return reader.event("piece-0").piece

        post(daemon, "notices", {"piece": f"{(was := name())}b", "was": was})
        while name() == was:
            time.sleep(0.1)

    print("| At 50 kHz, beside | It takes, s | Median latency, ms | Worst, ms |")
    print("| --- | --- | --- | --- |")
    for title, work in {"nothing": None, "a review": review, "a new name": rename}.items():
        taken = []

        def timed(daemon, work=work, taken=taken):
            time.sleep(1)
            started = time.monotonic()
            work and work(daemon)
            taken.append(time.monotonic() - started)

        delays = latencies("rail", scenes.rail(), 50_000, 4, state_dir=folder, beside=timed)[20:]
        median, worst = 1000 * statistics.median(delays), 1000 * max(delays)
        print(f"| {title} | {taken[0]:.1f} | {median:.0f} | {worst:.0f} |", flush=True)


def main():
    parts = {part.__name__: part for part in (store, browser, watching, judging)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--store", type=Path, help="keep the large store in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.store or Path(scratch)
        for name in options.parts or parts:
            if name != "watching" and not (folder / FILE_NAME).exists():
                folder.mkdir(parents=True, exist_ok=True)
                large_store.build(folder)
            parts[name](folder)
            print()


if __name__ == "__main__":
    main()
