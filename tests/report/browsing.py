"""Driving a page in Chromium or Firefox. Both programs are named, so Selenium fetches neither."""

import os
import shutil
import time

import pytest

_CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1366,768"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_FIREFOX_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0}
_WATCH = """window.faults = [];
for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
  addEventListener(kind, (e) => faults.push(`${kind} ${e.message ?? e.reason ?? e.blockedURI}`));"""


def start(name):
    webdriver = pytest.importorskip("selenium.webdriver")
    driver_name = {"chromium": "chromedriver", "firefox": "geckodriver"}[name]
    program, driver = shutil.which(f"{name}-esr") or shutil.which(name), shutil.which(driver_name)
    if not (program and driver):
        pytest.skip(f"needs {name} and {driver_name}")
    options = webdriver.FirefoxOptions() if name == "firefox" else webdriver.ChromeOptions()
    options.binary_location = program
    if name == "firefox":
        for flag in ("--headless", "--width=1366", "--height=768"):
            options.add_argument(flag)
        for key, value in _FIREFOX_PREFERENCES.items():
            options.set_preference(key, value)
        return webdriver.Firefox(options, webdriver.FirefoxService(driver))
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*_CHROMIUM_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Page:
    def __init__(self, browser, path, width=None, fragment=""):
        """A given `width` is that of a frame, since no window may be as narrow as a phone."""
        self.browser = browser
        browser.get("about:blank")
        if width is None:
            browser.get(path.as_uri() + fragment)
        else:
            frame = f'<iframe src="{path.name}" width="{width}" height="600"></iframe>'
            path.with_name("frame.html").write_text(frame)
            browser.get(path.with_name("frame.html").as_uri())
            browser.switch_to.frame(0)
        self._await_table()

    def reload(self):
        self.browser.refresh()
        self._await_table()

    def _await_table(self):
        self.browser.execute_script(_WATCH)
        self.value("!$('#results').hidden")

    def faults(self):
        """Errors, and fetches that were blocked. Only Chromium also tells of those in loading."""
        logged = self.browser.get_log("browser") if self.browser.name != "firefox" else []
        return [*logged, *self.browser.execute_script("return window.faults")]

    def value(self, expression):
        """Wait until it is something."""
        deadline = time.monotonic() + 60
        prelude = "const $ = (css) => document.querySelector(css);"
        prelude += "const $$ = (css) => [...document.querySelectorAll(css)];"
        while not (value := self.browser.execute_script(f"{prelude} return {expression}")):
            assert time.monotonic() < deadline, (expression, self.faults())
            time.sleep(0.05)
        return value

    def text(self, css):
        return self.value(f"$('{css}')?.innerText")

    def click(self, text):
        self.browser.find_element("xpath", f"//*[normalize-space(text())='{text}']").click()

    def sort(self, heading):
        self.browser.find_element("xpath", f"//th/button[.='{heading}']").click()

    def open_cell(self, row=0, col=0):
        rows = self.browser.find_elements("css selector", "#table tbody tr")
        rows[row].find_elements("css selector", "button")[col].click()
        self.value("document.activeElement.id === 'cell'")

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser).send_keys(*(getattr(Keys, key) for key in keys)).perform()

    def grid(self):
        return self.value("[...$('#table').rows].map(r => [...r.cells].map(c => c.innerText))")

    def stubs(self):
        return [row[0] for row in self.grid()[1:]]

    def copied(self, button):
        self.click(button)
        return self.value("$('#copy').value")
