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
    planted: document.querySelectorAll("img, script").length,
    overflows: [...document.querySelectorAll("html, main")].some(e => e.scrollWidth > e.clientWidth),
    bars: [...document.querySelectorAll("rect")].map(bar => ({
        kind: bar.getAttribute("class"),
        fill: getComputedStyle(bar).fill,
        ...bar.getBoundingClientRect().toJSON()
    })),
    cookies: document.cookie,
}"""
# The page is stopped once it has loaded, or it may refresh itself under the next step.
ARRIVED = """
if (window.isLeft || document.readyState != "complete") return false;
window.stop();
return true;
"""


def chromium(certificate):
    key = x509.load_pem_x509_certificate(Path(certificate).read_bytes()).public_key()
    pin = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [
        *QUIET.split(),
        "disable-sync",
        "window-size=1200,1100",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE head",
        f"ignore-certificate-errors-spki-list={base64.b64encode(pin).decode()}",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given a driver, Selenium does not run its manager, which would download one and report usage.
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def main(url, certificate, folder):
    seen = {}
    with chromium(certificate) as browser:

        def look(name):
            seen[name] = browser.execute_script(LOOK)
            browser.save_screenshot(f"{folder}/{name}.png")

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
        ):
            for link in links:
                follow(By.LINK_TEXT, link)
            look(name)
        follow(By.LINK_TEXT, "Queue")
        Select(browser.find_element(By.NAME, "status")).select_by_visible_text("held")
        follow(By.CSS_SELECTOR, "main button")
        look("filtered")
        follow(By.LINK_TEXT, "3.0")
        look("held")
        follow(By.CSS_SELECTOR, "header button")
        browser.get(url)
        look("signed-out")
        complaints = [entry["message"] for entry in browser.get_log("browser")]
    print(json.dumps({"pages": seen, "console": complaints}))


if __name__ == "__main__":
    main(*sys.argv[1:])
