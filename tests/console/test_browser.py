"""The console's main flows, in real Chromium."""

import shutil

import pytest

from tests.console.coils import MARKUP, MILLIMETRES, play, spots
from tests.rig import PATIENCE, frame_parts, until
from tests.toy import strip

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(chromium):
    page, errors = chromium.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or errors.append(asked.url))
    yield page
    page.close()
    assert not errors


def decisions(rig):
    reviews = (defect.get("review") for defect in rig.events(type="defect"))
    return sorted(review.get("class", review["decision"]) for review in reviews if review)


def test_live_follows_the_camera_and_says_when_the_daemon_is_gone(rig, page):
    page.goto(rig.start(MILLIMETRES).url)
    status = page.locator(".status")
    expect(status).to_contain_text("waiting for frames")
    pusher, lines = rig.pusher(), iter(range(0, 10**6, 200))

    def send():
        pixels = strip(200, 128, 1, spots(40))
        pusher.send_multipart(frame_parts(pixels, line=next(lines), piece=MARKUP))
        page.wait_for_timeout(200)
        return "inspecting" in status.text_content() and page.locator(".latest .card").count()

    until(send)
    expect(page.locator(".figures a")).to_have_text(MARKUP)
    expect(page.locator(".latest .card").first).to_contain_text("spot")
    page.click("nav >> text=Set-up")
    expect(page.locator(".figures")).to_contain_text("Saturated")
    page.click("nav >> text=Live")
    expect(status).to_be_visible()
    rig.stop()
    expect(page.locator("#offline")).to_contain_text("No connection")
    expect(status).to_contain_text("unknown")


def test_review_by_keyboard_singly_in_bulk_and_undone(rig, page):
    play(rig.start(), "a", spots(40, 70, 160, 207, 333))
    page.goto(f"{rig.url}/#/review")
    expect(page.locator(".card")).to_have_count(5)
    keys = page.keyboard

    def answer(text):
        page.locator("dialog input").fill(text)
        keys.press("Enter")
        expect(page.locator("dialog")).to_have_count(0)

    def saved(*expected):
        until(lambda: page.wait_for_timeout(20) or decisions(rig) == sorted(expected))

    keys.press("c")
    answer("Ada")
    saved("confirmed")
    for key in ("Shift+ArrowRight", "r"):
        keys.press(key)
    saved("confirmed", "rejected", "rejected")
    keys.press("l")
    answer(MARKUP)
    saved("confirmed", "rejected", "rejected", MARKUP)
    expect(page.locator(".card b").nth(3)).to_have_text(MARKUP)
    for key in "ar":
        keys.press(key)
    saved(*["rejected"] * 5)
    until(lambda: rig.events(type="piece")[0]["verdict"] == "pass")
    for key in "zz":
        keys.press(key)
    saved("confirmed", "rejected", "rejected")
    expect(page.locator("aside")).not_to_contain_text("by Ada")
    page.get_by_label("Review", exact=True).select_option("rejected")
    expect(page.locator(".card")).to_have_count(2)
    expect(page.locator("aside")).to_contain_text("by Ada")

    rig.stop()
    keys.press("c")
    expect(page.locator("#toast")).to_contain_text("was not saved")
    expect(page.locator(".card .badge.rejected")).to_have_count(2)


def test_from_the_list_to_a_defect_on_the_map_on_a_tablet(rig, page):
    page.set_viewport_size({"width": 768, "height": 1024})
    rig.start(MILLIMETRES | {"model": "red-blue.onnx"})
    page.goto(f"{rig.url}/#/pieces")
    expect(page.locator(".foot")).to_contain_text("No pieces yet")
    play(rig, MARKUP, spots(196), lost=40, channels=2)
    page.reload()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.get_by_text("0.720 to 0.800 m")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    # The defect lies half way along, and is under this click only once the map is zoomed.
    lane = page.locator("canvas.lane")
    beside = {"x": (lane.bounding_box()["width"] + 42) / 2 + 40, "y": 200}
    lane.click(position=beside)
    expect(page.locator("aside")).to_contain_text("Click a defect")
    for _ in range(3):
        page.get_by_label("Zoom in").click()
    lane.click(position=beside)
    expect(page.locator("aside")).to_contain_text("0.392 m")
    expect(page.locator("aside figcaption")).to_have_text(["red light", "blue light"])
    page.get_by_role("button", name="Reject").click()
    page.locator("dialog input").fill("Ada")
    page.keyboard.press("Enter")
    expect(page.locator(".badge").first).to_contain_text("unknown")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert "rejected" in download.value.path().read_text()


def test_a_browser_is_asked_for_the_token_once(rig, page, monkeypatch):
    monkeypatch.setenv("LINESCAN_HTTP__TOKEN", "a long and secret token")
    page.goto(rig.start().url)
    for token, answer in (("a guess", "not the token"), ("a long and secret token", "blind")):
        page.locator("dialog input").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("body")).to_contain_text(answer)
    page.reload()
    expect(page.locator(".status")).to_be_visible()
