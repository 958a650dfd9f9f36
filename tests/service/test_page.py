"""The page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.archives import HOSTILE
from support.examples import CLIPS, samples_of
from support.sounds import write

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, serve):
    """Any script error, pop-up or request to another place fails the test."""
    faults, context = [], browser.new_context()

    def start(path, *options):
        page, address = context.new_page(), str(serve(path, *options).base_url)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        page.goto(address)
        return page

    yield start
    context.close()
    assert not faults


def played(page):
    """Where the player is, once it has moved on by itself."""
    return page.evaluate(
        """async () => {
            const audio = document.querySelector("audio");
            while (audio.seeking || audio.readyState < 3) await new Promise((go) => setTimeout(go));
            await new Promise((go) => audio.addEventListener("timeupdate", go));
            return audio.currentTime;
        }"""
    )


def names(archive):
    return [speaker.name for speaker in archive.library.speakers()]


def test_voices_are_heard_named_merged_and_undone_by_keyboard(visit, archive, stored):
    page, before = visit(stored), names(archive)
    page.get_by_label("Name of speaker-2").fill("half typed")
    page.get_by_label("Name of speaker-1").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(page.get_by_label(f"Name of {HOSTILE}")).to_be_focused()
    expect(page.get_by_label("Name of speaker-2")).to_have_value("half typed")
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    time = played(page)
    assert any(turn.start - 0.1 < time < turn.end + 0.5 for turn in archive.find(HOSTILE))

    page.get_by_label("Name of speaker-3").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Merge").press("Enter")
    expect(page.locator(".voice")).to_have_count(3)
    assert (len(names(archive)), page.locator("main img").count()) == (3, 0)
    page.keyboard.press("Control+z")
    expect(page.get_by_label("Name of speaker-3")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    assert names(archive) == before


def test_a_merge_is_suggested(visit, archive, stored):
    archive.give(list(archive.find("speaker-1", recording="more.wav")), "ada")
    page = visit(stored)
    page.get_by_role("button", name="Same person").first.click()
    expect(page.get_by_label("Name of speaker-1")).to_have_count(0)
    assert len(list(archive.find("ada"))) == 5


def test_a_search_leads_to_a_turn_which_is_played_and_corrected_on_a_narrow_screen(
    visit, archive, stored
):
    page = visit(stored)
    page.set_viewport_size({"width": 340, "height": 640})
    expect(page.locator(".voice")).to_have_count(4)
    page.keyboard.type("/near(ZEBRAFISH\n")
    expect(page.locator("mark").first).to_have_text("NEAR")
    page.get_by_role("link", name="a talk.ogg").click()
    expect(page.get_by_label("Play from 0:05")).to_be_focused()
    page.keyboard.press("Enter")
    assert 5 < played(page) < 11
    page.keyboard.press("k")
    expect(page.locator(".line.now")).to_contain_text("zebrafish")
    for key in "ArrowDown", "Shift+Tab", "Enter":
        page.keyboard.press(key)
    page.keyboard.type("Dora\n")
    expect(page.locator(".timeline .name")).to_have_count(4)
    assert [round(turn.start) for turn in archive.find("Dora")] == [11]
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_recording_that_has_gone_says_so_and_can_be_forgotten(visit, archive, stored, tapes):
    (tapes / "more.wav").unlink()
    page = visit(stored)
    page.get_by_role("link", name="Recordings", exact=True).click()
    page.get_by_role("link", name="more.wav").click()
    page.get_by_label("Play from 0:00").click()
    expect(page.get_by_role("status")).to_contain_text("more.wav: this has gone")
    page.get_by_role("button", name="Forget").click()
    page.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(page.locator("main")).to_contain_text("1 recording,")


def test_an_empty_library_behind_a_token_takes_a_format_that_browsers_cannot_play(visit, tmp_path):
    page = visit(tmp_path / "new", "a long enough secret")
    page.get_by_label("Token", exact=True).fill("a long enough secret")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("kowairo index")
    page.locator("main").get_by_role("button", name="Add recordings").click()
    sound = write(tmp_path / "a.wma", samples_of(CLIPS / "ada-1.ogg"), codec="pcm_s16le")
    page.locator("[type=file]").set_input_files([sound, __file__])
    page.get_by_label("Write down the words").uncheck()
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#jobs")).to_contain_text("not audio")
    page.locator(".voice .sample").click()
    assert 0 <= played(page) < 4
