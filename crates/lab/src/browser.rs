//! Real Chromium on a lab's head node, driven over WebDriver.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{Lab, output_of, wait_until};

const DRIVER: &str = "http://127.0.0.1:9515/session";
/// As WebDriver names these keys.
const TAB: char = '\u{e004}';
const ENTER: char = '\u{e007}';
const HOME: char = '\u{e011}';
const DOWN: char = '\u{e015}';
const MOST_TRIES: usize = 20;
/// A function that gives the presses of Tab to an element, or else to the page's end. They are sent at once, to save time.
const TABS_TO: &str = "((target) => {
    const stops = [...document.querySelectorAll('a[href], button, input, select, textarea, summary, [tabindex]')]
        .filter((stop) => stop.tabIndex >= 0 && stop.checkVisibility());
    const [from, to] = [document.activeElement, target].map((stop) => stops.indexOf(stop));
    return to > from ? to - from : stops.length - from;
})";
const WIDE: u32 = 1280;
const NARROW: u32 = 390;
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Browser<'a> {
    lab: &'a Lab,
    session: String,
}

impl Lab {
    pub fn start_browser_driver(&mut self) -> Result<()> {
        self.spawn("chromedriver", "HOME=$PWD TMPDIR=$PWD exec chromedriver --port=9515")?;
        ensure!(
            wait_until(PATIENCE, || self.sh("curl -s --noproxy '*' http://127.0.0.1:9515/status").is_ok()),
            "chromedriver did not start"
        );
        Ok(())
    }

    pub fn browser(&self) -> Result<Browser<'_>> {
        let options = json!({ "args": ["--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage", "--window-size=1280,900"] });
        let mut browser = Browser { lab: self, session: DRIVER.to_owned() };
        let made = browser.ask("", json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": options } } }))?;
        browser.session = format!("{DRIVER}/{}", made["sessionId"].as_str().context("no session")?);
        Ok(browser)
    }
}

impl Browser<'_> {
    fn ask(&self, path: &str, body: Value) -> Result<Value> {
        let mut curl = self.lab.command("curl");
        curl.args(["-sS", "--noproxy", "*", "--json", &body.to_string(), &format!("{}{path}", self.session)]);
        let mut answer: Value = serde_json::from_str(&output_of(&mut curl)?)?;
        ensure!(answer["value"]["error"].is_null(), "{path} {body}: {}", answer["value"]["message"]);
        Ok(answer["value"].take())
    }

    pub fn open(&self, address: &str) -> Result<()> {
        self.ask("/url", json!({ "url": address })).map(drop)
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.ask("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until the first element of this selector has these words, and returns all of its text.
    pub fn wait_for(&self, selector: &str, words: &str) -> Result<String> {
        let (expression, mut text) = (format!("document.querySelector({})?.innerText", json!(selector)), None);
        let has_them = wait_until(PATIENCE, || {
            text = self.evaluate(&expression).ok().and_then(|text| text.as_str().map(str::to_owned));
            text.as_ref().is_some_and(|text| text.contains(words)) || {
                std::thread::sleep(Duration::from_millis(200));
                false
            }
        });
        text.filter(|_| has_them)
            .with_context(|| format!("no '{words}' in {selector}: {:?}", self.evaluate("document.body.innerText")))
    }

    fn act(&self, selector: &str, action: &str, body: Value) -> Result<()> {
        let found = self.ask("/element", json!({ "using": "css selector", "value": selector }))?;
        let id = found.as_object().and_then(|found| found.values().next()?.as_str()).context("no element")?;
        self.ask(&format!("/element/{id}/{action}"), body).map(drop)
    }

    pub fn click(&self, selector: &str) -> Result<()> {
        self.act(selector, "click", json!({}))
    }

    /// In place of what the field holds.
    pub fn type_into(&self, selector: &str, text: &str) -> Result<()> {
        self.act(selector, "clear", json!({})).and_then(|()| self.act(selector, "value", json!({ "text": text })))
    }

    pub fn back(&self) -> Result<()> {
        self.ask("/back", json!({})).map(drop)
    }

    fn press(&self, keys: impl Iterator<Item = char>) -> Result<()> {
        let strokes = keys.flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes) });
        self.ask("/actions", json!({ "actions": [keyboard] })).map(drop)
    }

    /// To an element, or to the menu of an option. It returns an expression for the element.
    fn tab_to(&self, selector: &str) -> Result<String> {
        let element = format!("document.querySelector({})", json!(selector));
        let is = |expression: String| self.evaluate(&expression).is_ok_and(|answer| answer == true);
        let is_there = || is(format!("document.readyState === 'complete' && {element} !== null"));
        ensure!(
            wait_until(PATIENCE, is_there),
            "there is no {selector}: {:?}",
            self.evaluate("document.body.innerText")
        );
        let stop = format!("({element}.closest('select') ?? {element})");
        for _ in 0..MOST_TRIES {
            let presses = self.evaluate(&format!("document.activeElement === {stop} ? 0 : {TABS_TO}({stop})"))?;
            match presses.as_u64().context("no count")? {
                0 => return Ok(element),
                count => self.press(std::iter::repeat_n(TAB, count as usize))?,
            }
        }
        bail!("the keyboard does not reach {selector}")
    }

    /// As `click`, with keys alone.
    pub fn choose_by_keyboard(&self, selector: &str) -> Result<()> {
        let element = self.tab_to(selector)?;
        let kind = self.evaluate(&format!("{element}.index ?? {element}.type"))?;
        if let Some(place) = kind.as_u64() {
            return self.press([HOME].into_iter().chain(std::iter::repeat_n(DOWN, place as usize)));
        }
        // Unlike a plain key, this waits for the page that it leads to.
        let key = if kind == "checkbox" { ' ' } else { ENTER };
        self.act(selector, "value", json!({ "text": key }))
    }

    /// As `type_into`, once Tab has led there.
    pub fn type_by_keyboard(&self, selector: &str, text: &str) -> Result<()> {
        self.tab_to(selector).and_then(|_| self.type_into(selector, text))
    }

    fn devtools(&self, command: &str, parameters: Value) -> Result<Value> {
        self.ask("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    /// A screen of this many pixels across, in the colour scheme "light" or "dark".
    pub fn emulate(&self, width: u32, scheme: &str) -> Result<()> {
        let screen = json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen)?;
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.devtools("Emulation.setEmulatedMedia", features).map(drop)
    }

    /// Of the whole page, wide and narrow, light and dark, in the folder that SCREENSHOTS names; without that, nothing.
    pub fn photograph(&self, name: &str) -> Result<()> {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return Ok(()) };
        for (width, scheme) in [(NARROW, "dark"), (NARROW, "light"), (WIDE, "dark"), (WIDE, "light")] {
            self.emulate(width, scheme)?;
            let area = self.evaluate(
                "({ x: 0, y: 0, scale: 1, width: Math.max(innerWidth, document.documentElement.scrollWidth), height: document.documentElement.offsetHeight })",
            )?;
            let picture =
                self.devtools("Page.captureScreenshot", json!({ "clip": area, "captureBeyondViewport": true }))?;
            let encoded = self.lab.folder().join("picture");
            std::fs::write(&encoded, picture["data"].as_str().context("no picture")?)?;
            let decoded = std::process::Command::new("base64").arg("-d").arg(encoded).output()?.stdout;
            std::fs::write(Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")), decoded)?;
        }
        Ok(())
    }
}
