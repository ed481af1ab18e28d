"""A real browser that reaches only this machine."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def browser_page(width=1280):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        context = browser.new_context(viewport={"width": width, "height": 720})
        context.set_default_timeout(60_000)
        context.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
            lambda route: route.abort(),
        )
        yield context.new_page()
