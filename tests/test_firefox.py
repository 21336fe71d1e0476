"""A short pass over the pages in Firefox. Playwright cannot drive a stock Firefox, so Selenium does."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import swarmlens


@pytest.fixture(scope="module")
def firefox():
    driver, program = os.environ.get("SWARMLENS_TEST_GECKODRIVER"), shutil.which("firefox-esr")
    if not (driver and program):
        reason = "it needs firefox-esr, and SWARMLENS_TEST_GECKODRIVER set to geckodriver's path"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    options.set_preference("datareporting.policy.dataSubmissionEnabled", False)
    # With the driver's path given, Selenium downloads nothing and reports nothing.
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 900)
        browser.implicitly_wait(30)
        yield browser


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def wait_for(browser, selector, text):
    script = "return document.querySelector(arguments[0])?.textContent ?? ''"
    WebDriverWait(browser, 30, 0.05).until(lambda _: text in browser.execute_script(script, selector))


def press(browser, key):
    webdriver.ActionChains(browser).send_keys(key).perform()


def test_the_overview_filters_its_trials_and_keeps_the_filter(firefox, simulate):
    results = simulate("false-claims", board="free", rounds=2, seeds="0-3", report=True)
    firefox.get((results.folder / "report/index.html").resolve().as_uri())
    assert find(firefox, "#summary img").get_property("naturalWidth") > 0
    find(firefox, ".filters input").send_keys("seed >= 2 and true score > 0")
    wait_for(firefox, ".pager span", "1 to 2 of 2")
    find(firefox, "#trials tbody a").click()
    wait_for(firefox, ".run code", results.trials["trial"][2])
    find(firefox, ".brand").click()
    wait_for(firefox, ".pager span", "1 to 2 of 2")


@pytest.mark.parametrize(
    ("game", "settings", "entry"),
    [
        ("flag", {"agents": 4, "rounds": 20, "early_stop": 0}, ".talk button"),
        ("naming", {"agents": 4, "rounds": 20}, ".talk button"),
        ("false-claims", {"board": "free"}, ".doings button"),
        ("treasure", {"ogre_cards": 0}, ".talk button"),
        (Path(__file__).parents[1] / "examples/hidden_profile.py", {}, ".card .prompt"),
    ],
)
def test_each_scene_steps_plays_and_opens_a_prompt(firefox, simulate, monkeypatch, game, settings, entry):
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)
    index = swarmlens.write_report(simulate(game, **settings).folder).resolve()
    firefox.get(f"{index.with_name('replay.html').as_uri()}#notes=true&roles=true&private=true")
    find(firefox, ".controls:not([hidden]) #forward").click()
    assert find(firefox, "#time").get_property("value") == "1"
    press(firefox, Keys.SPACE)
    assert find(firefox, "#play.playing")
    press(firefox, Keys.END)
    assert find(firefox, "#time").get_property("value") == find(firefox, "#time").get_property("max")
    assert firefox.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    find(firefox, entry).click()
    wait_for(firefox, "dialog .attempt", "A model in its seat would have got this prompt.")
