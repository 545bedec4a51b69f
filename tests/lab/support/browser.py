"""Runs on a host of the lab: walks through the status page in headless Chromium, and prints what it saw.

browser.py URL CERTIFICATE FOLDER <TOKEN        A screenshot of each page goes in FOLDER.
"""

import base64
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)
LOOK = """return {
    text: document.body.innerText,
    planted: document.querySelectorAll("img, script:not([src='/live.js'])").length,
    overflows: [...document.querySelectorAll("html, main")].some(e => e.scrollWidth > e.clientWidth),
    bars: [...document.querySelectorAll(".timeline rect")].map(bar => ({
        kind: bar.getAttribute("class"),
        fill: getComputedStyle(bar).fill,
        ...bar.getBoundingClientRect().toJSON()
    })),
    boxes: [...document.querySelectorAll(".graph a")].filter(box => box.getBoundingClientRect().width)
        .map(box => [box.getAttribute("aria-label"), box.getBoundingClientRect().top]),
    cookies: document.cookie,
}"""
ARRIVED = 'return !window.isLeft && document.readyState == "complete"'
# The page is made to differ from the pool, so that a refresh has something to mend.
AGE = """
document.querySelector("h1").textContent = "old";
document.querySelector("tr:last-child").remove();
window.scrollTo(0, 200);
"""
STANDING = """return {
    scroll: window.scrollY,
    focus: document.activeElement.name || document.activeElement.textContent,
    typed: document.querySelector("main [name=q]").value,
    rows: [...document.querySelectorAll("tr[id]")].map(row => row.id),
}"""


def chromium(certificate, host="head"):
    key = x509.load_pem_x509_certificate(Path(certificate).read_bytes()).public_key()
    pin = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [
        *QUIET.split(),
        "disable-sync",
        "window-size=1200,1100",
        f"host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {host}",
        f"ignore-certificate-errors-spki-list={base64.b64encode(pin).decode()}",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given a driver, Selenium does not run its manager, which would download one and report usage.
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def resize(browser, width, height=844):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)


def main(url, certificate, folder):
    seen = {}
    with chromium(certificate, urlsplit(url).hostname) as browser:
        resize(browser, 1280)

        def look(name):
            seen[name] = browser.execute_script(LOOK)
            browser.save_screenshot(f"{folder}/{name}.png")
            resize(browser, 390)
            seen[f"{name} on a phone"] = browser.execute_script(LOOK)
            browser.save_screenshot(f"{folder}/{name}-phone.png")
            resize(browser, 1280)

        def standing_after_a_refresh():
            browser.execute_script(AGE)
            WebDriverWait(browser, 60).until(lambda _: browser.find_element(By.TAG_NAME, "h1").text != "old")
            return browser.execute_script(STANDING)

        def follow(by, what):
            browser.execute_script("window.isLeft = true")
            browser.find_element(by, what).click()
            # A question that reaches Chromium between two pages fails, in one of several ways.
            waiting = WebDriverWait(browser, 60, ignored_exceptions=[WebDriverException])
            waiting.until(lambda _: browser.execute_script(ARRIVED))

        browser.get(url)
        look("sign-in")
        browser.find_element(By.NAME, "token").click()
        browser.execute_cdp_cmd("Input.insertText", {"text": sys.stdin.read().strip()})  # as a paste does
        follow(By.CSS_SELECTOR, "main button")
        look("overview")
        for name, *links in (
            ("node", "node2"),
            ("retried", "History", "1.0"),
            ("queue", "Queue"),
            ("idle", "4.0"),
            ("dag", "Failed", "5.0"),
            ("dag-node", "bad"),
            ("dag-job", "7"),
        ):
            for link in links:
                follow(By.LINK_TEXT, link)
            look(name)
        follow(By.LINK_TEXT, "Queue")
        resize(browser, 390, 400)
        browser.find_element(By.CSS_SELECTOR, "main [name=q]").send_keys("half a wo")
        refreshes = [standing_after_a_refresh()]
        browser.execute_script("arguments[0].focus()", browser.find_element(By.LINK_TEXT, "3.0"))
        refreshes.append(standing_after_a_refresh())
        resize(browser, 1280)
        follow(By.LINK_TEXT, "Pool")
        follow(By.LINK_TEXT, "Queue")
        Select(browser.find_element(By.NAME, "status")).select_by_visible_text("held")
        follow(By.CSS_SELECTOR, "main button")
        look("filtered")
        follow(By.LINK_TEXT, "3.0")
        look("held")
        follow(By.CSS_SELECTOR, ".account button")
        browser.get(url)
        look("signed-out")
        complaints = [entry["message"] for entry in browser.get_log("browser")]
    print(json.dumps({"pages": seen, "refreshes": refreshes, "console": complaints}))


if __name__ == "__main__":
    main(*sys.argv[1:])
