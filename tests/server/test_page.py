"""The chat page, in a real browser."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ssd_local import Engine

from support.pictures import asking, noise, saved
from support.reference import GREEDY
from support.server import HELLO, LETTERS, serving

pytestmark = pytest.mark.slow
KEY = "sesame"
CHAT = "**/v1/chat/completions"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        give_up = pytest.fail if os.environ.get("SSD_TEST_NEEDS_CHROMIUM") else pytest.skip
        give_up("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def server(seeing_target, long_target, tiny_draft, real_embedder):
    """Only a Stop ends the second model's replies."""
    models = ["-m", real_embedder, "-m", seeing_target, "-m", long_target]
    flags = ["--temp", 0, "--frequency-penalty", 2, "-d", tiny_draft, "--mode", "ssd"]
    with serving(*models, *flags, "--api-key", KEY) as server:
        yield server


@pytest.fixture
def open_page(browser, server):
    """Afterwards it checks that the page asked only the server, and raised nothing."""
    contexts, addresses, errors = [], [], []

    def open_page(key=KEY, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: addresses.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://{server.address}/")
        page.get_by_label("API key").first.wait_for()
        page.keyboard.type(key + "\n")
        return page

    yield open_page
    for context in contexts:
        context.close()
    ours = f"http://{server.address}/", "data:"
    assert [each for each in addresses if not each.startswith(ours)] == []
    assert errors == []


def ask(page, text):
    expect(page.locator("#model option")).to_have_count(2)
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def wait_for_the_end(page):
    expect(page.get_by_role("button", name="Retry")).to_be_enabled()


def limit_replies(page, **fields):
    """Returns a list, which gets the body of each request as the page sent it."""

    def forward(route):
        sent.append(route.request.post_data_json)
        route.continue_(post_data=json.dumps(sent[-1] | {"max_tokens": 40, **fields}))

    sent = []
    page.route(CHAT, forward)
    return sent


def event(delta):
    return {"choices": [{"delta": delta, "finish_reason": None}]}


def script_replies(page, *deltas):
    script_events(page, *map(event, deltas))


def script_events(page, *events):
    body = "".join(f"data: {json.dumps(each)}\n\n" for each in events) + "data: [DONE]\n\n"
    page.route(CHAT, lambda route: route.fulfill(body=body, content_type="text/event-stream"))


def test_a_conversation_from_the_keyboard_shows_who_proposed_each_token(open_page, seeing_target):
    page = open_page("wrong")
    expect(page.get_by_text("That key is wrong")).to_be_visible()
    page.keyboard.type(KEY + "\n")
    sent = limit_replies(page, **LETTERS)
    ask(page, "Hello")
    wait_for_the_end(page)
    with Engine(seeing_target) as engine:
        expected = engine.generate(HELLO, **GREEDY, **LETTERS, max_tokens=40)
    expect(page.locator(".assistant .text")).to_have_text(expected.text)
    assert page.locator("#tokens span").all_text_contents() == [*expected.text]
    assert page.locator("#tokens :is(.branch, .draft)").count() > 0
    for meter, form in {"speed": r"^\d+\.\d$", "acceptance": r"^\d+%$", "hits": r"^\d+%$"}.items():
        expect(page.locator(f"#{meter} b")).to_have_text(re.compile(form))
        assert len(page.locator(f"#{meter} polyline").get_attribute("points").split()) > 2

    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    with page.expect_response(CHAT):
        page.keyboard.press("Enter")  # This is Retry.
    wait_for_the_end(page)
    ask(page, "More")
    expect(page.locator(".assistant footer").nth(1)).to_contain_text("target: 40 tokens")
    assert sent[1] == sent[0]
    assert sent[2]["messages"] == [*asking("Hello"), expected.message, *asking("More")]


def test_the_figures_count_a_last_round_that_adds_no_token(open_page):
    so_far = {"drafted_tokens": 4, "accepted_tokens": 1, "cache_hits": 1, "cache_misses": 0}
    at_the_end = so_far | {"drafted_tokens": 10, "cache_misses": 1}
    tokens = [{"text": "Hi", "origin": "draft"}]
    page = open_page()
    script_events(
        page,
        event({"content": "Hi"}) | {"speculation": {"tokens": tokens, "seconds": 1, **so_far}},
        event({}) | {"ssd_local": at_the_end | {"generated_tokens": 1, "tokens_per_second": 1}},
    )
    ask(page, "Hello")
    expect(page.locator("#acceptance b")).to_have_text("10%")
    expect(page.locator("#hits b")).to_have_text("50%")


def test_stop_keeps_what_was_written_and_ends_the_work(open_page, server):
    page = open_page()
    page.get_by_label("Model", exact=True).select_option("long")
    page.get_by_label("Message").focus()
    ask(page, "Go on")
    expect(page.locator("#speed b")).not_to_have_text("\N{EN DASH}")
    page.keyboard.press("Escape")
    expect(page.locator(".assistant footer")).to_have_text("long: stopped")
    server.wait_for_requests(0)


def test_attachments_are_read_by_the_server_and_survive_a_refusal(open_page):
    page, photo = open_page(), saved(noise(0))
    sent = limit_replies(page)
    files = {"<i>é</i>.txt": "Marée".encode("utf-16"), "a.png": photo, "b.bin": bytes(range(256))}
    expect(page.locator("#model option")).to_have_count(2)
    page.set_input_files(
        "#files", [{"name": n, "mimeType": "", "buffer": b} for n, b in files.items()]
    )
    expect(page.get_by_role("alert")).to_contain_text("b.bin: The file is binary")
    expect(page.locator("#attachments li")).to_have_count(2)

    ask(page, "z" * 3000)
    expect(page.get_by_role("alert")).to_contain_text("maximum context length")
    expect(page.get_by_label("Message")).to_have_value("z" * 3000)
    page.get_by_label("Message").clear()
    ask(page, "What?")
    wait_for_the_end(page)
    assert sent[-1]["messages"] == asking(photo, "<i>é</i>.txt:\nMarée\n\nWhat?")
    expect(page.locator(".user li")).to_have_text(["<i>é</i>.txt", "a.png"])

    page.get_by_label("Model", exact=True).select_option("long")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("status")).to_contain_text("sees only the text")


def test_markdown_is_rendered_and_thinking_is_folded(open_page):
    page = open_page()
    table = "| a | b |\n|---|--:|\n| 1 | 2 |\n\n```html\n<b>&amp;</b>\n```\n\n3. vector<int> & more"
    script_replies(
        page, {"reasoning_content": "Hmm."}, {"content": "**Bo"}, {"content": f"ld**\n\n{table}"}
    )
    ask(page, "Hello")
    expect(page.locator(".assistant strong")).to_have_text("Bold")
    expect(page.locator(".assistant td[align=right]")).to_have_text("2")
    expect(page.locator(".assistant pre")).to_have_text("<b>&amp;</b>")
    expect(page.locator(".assistant ol[start='3']")).to_have_text("vector<int> & more")
    expect(page.get_by_text("Hmm.")).to_be_hidden()
    page.locator(".assistant summary").press("Enter")
    expect(page.get_by_text("Hmm.")).to_be_visible()


def hostile(site):
    run = "window.harmed=1"
    return [
        f"<script>{run}</script>",
        f"<img src=x onerror='{run}'>",
        f"<svg onload='{run}'><image href='{site}'/></svg>",
        f"![a]({site}) ![b][c]\n\n[c]: {site}",
        f'![x" onerror="{run}]({site} "y\\" onmouseover=\\"{run}")',
        f"[a](javascript:{run}) [b](JaVa&#x53;cript:{run}) <javascript:{run}>",
        f"[a](data:text/html,<script>{run}</script>) [b](//localhost/metrics) [c](/metrics)",
        f"<iframe src='{site}'></iframe><link rel=stylesheet href='{site}'><video poster='{site}'>",
        f"<style>*{{background:url({site})}}</style><p style='background:url({site})'>a</p>",
        f"<form id=composer action='{site}'><input name=key autofocus onfocus='{run}'></form>",
        f"<meta http-equiv=refresh content='0;url={site}'><base href='{site}'>",
        f"<math><mtext><table><mglyph><style><!--</style><a title='--><img src onerror={run}>'>",
        f"```\"><img src=x onerror='{run}'>\ncode\n```",
        "> " * 20_000 + "deep",
    ]


@pytest.mark.parametrize(
    "bypass_csp", [True, False], ids=["by the sanitizer alone", "with the policy"]
)
def test_a_reply_runs_no_script_and_loads_nothing(open_page, server, bypass_csp):
    """The other site is this very server, under another name."""
    page = open_page(bypass_csp=bypass_csp)
    site = f"http://localhost:{server.address.split(':')[1]}/health"
    for count, text in enumerate(hostile(site), 1):
        script_replies(page, {"reasoning_content": text}, {"content": text})
        ask(page, text[:200])
        expect(page.locator(".assistant")).to_have_count(count)
        wait_for_the_end(page)
    inside = page.locator(".text *, details p *")
    tags = inside.evaluate_all("all => all.map(each => each.localName)")
    attributes = inside.evaluate_all("all => all.flatMap(each => each.getAttributeNames())")
    assert set(tags) <= {"p", "a", "pre", "code", "blockquote"}
    assert set(attributes) == {"href", "rel", "target", "title"}
    links = page.locator(".text a[href]").evaluate_all("all => all.map(a => a.href)")
    assert {link[: len(site)] for link in links} == {site}
    expect(page.locator(".assistant .text").first).to_have_text(hostile(site)[0])
    assert page.evaluate("window.harmed") is None


def test_the_policy_stops_what_the_sanitizer_might_miss(open_page):
    page = open_page()
    violated = page.evaluate("""() => new Promise((resolve) => {
        document.addEventListener("securitypolicyviolation", (e) => resolve(e.effectiveDirective));
        document.body.insertAdjacentHTML("beforeend", "<img src=data:, onerror=harmed=1>");
    })""")
    assert (violated, page.evaluate("window.harmed")) == ("script-src-attr", None)


def test_it_fits_a_narrow_window(open_page):
    page = open_page(viewport={"width": 320, "height": 568})
    script_replies(
        page, {"content": "w" * 200 + "\n\n```\n" + "x" * 200 + "\n```\n" + "line\n\n" * 50}
    )
    ask(page, "y" * 200)
    wait_for_the_end(page)
    for each in ("#send", "#attach", "#model", "#clear", "#speed b", ".assistant p >> nth=-1"):
        expect(page.locator(each)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("[document.documentElement, log].map(e => e.scrollWidth)") == [320, 320]
