//! What a person does in a browser. Each step waits until it can be done.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use base64::Engine;

use crate::devtools::Chromium;
use crate::harness::{Value, eventually, json, until};

const DESKTOP: u32 = 1280;
const PHONE: u32 = 390;
const HEIGHT: u32 = 800;

#[derive(Clone, Copy)]
pub enum Theme {
    Light,
    Dark,
}

/// One tab.
pub struct Browser {
    chromium: Rc<RefCell<Chromium>>,
    session: String,
}

/// An expression for the visible controls with this text, in the open dialog if there is one.
fn labelled(label: &str) -> String {
    let scope = "(document.querySelector('dialog[open]') ?? document)";
    let is_it = format!("it => it.checkVisibility() && it.innerText.trim() === {}", json!(label));
    format!("[...{scope}.querySelectorAll('button, a, summary')].filter({is_it})")
}

fn selected(css: &str) -> String {
    format!("[...document.querySelectorAll({})]", json!(css))
}

impl Browser {
    pub fn start() -> Self {
        Self::tab_of(Rc::new(RefCell::new(Chromium::start())))
    }

    /// In a window of its own, so that both stay in sight.
    pub fn another_tab(&self) -> Self {
        Self::tab_of(self.chromium.clone())
    }

    fn tab_of(chromium: Rc<RefCell<Chromium>>) -> Self {
        let mut tab = Self { chromium, session: String::new() };
        let target = tab.call("Target.createTarget", json!({"url": "about:blank", "newWindow": true}));
        let attached = tab.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        tab.session = attached["sessionId"].as_str().unwrap().to_owned();
        tab.call("Runtime.enable", json!({}));
        tab.call("Log.enable", json!({}));
        tab.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        tab.look(Theme::Light, DESKTOP, HEIGHT);
        tab
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        self.chromium.borrow_mut().call(&self.session, method, params).unwrap()
    }

    /// `Null` if it throws, or if the page is being replaced.
    pub fn eval(&self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let reply = self.chromium.borrow_mut().call(&self.session, "Runtime.evaluate", params);
        reply.map(|reply| reply["result"]["value"].clone()).unwrap_or_default()
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.eval("window.isLeft = true");
        self.call("Page.navigate", json!({"url": url}));
        let has_started = "!window.isLeft && 'started' in document.documentElement.dataset";
        until("the page to load", || self.eval(has_started) == true);
    }

    pub fn text(&self) -> String {
        self.text_of("body")
    }

    /// The visible text of all that matches.
    pub fn text_of(&self, css: &str) -> String {
        let texts = format!("{}.filter(it => it.checkVisibility()).map(it => it.innerText).join('\\n')", selected(css));
        self.eval(&texts).as_str().unwrap_or_default().to_owned()
    }

    pub fn count(&self, css: &str) -> u64 {
        self.eval(&format!("{}.length", selected(css))).as_u64().unwrap_or_default()
    }

    #[track_caller]
    pub fn sees(&self, parts: &[&str]) {
        self.sees_in("body", parts);
    }

    #[track_caller]
    pub fn sees_in(&self, css: &str, parts: &[&str]) {
        until(&format!("{parts:?} in {css}"), || {
            let text = self.text_of(css);
            parts.iter().all(|part| text.contains(part))
        });
    }

    #[track_caller]
    pub fn sees_no(&self, part: &str) {
        until(&format!("{part:?} to go"), || {
            let text = self.text();
            !text.is_empty() && !text.contains(part)
        });
    }

    #[track_caller]
    pub fn is_disabled(&self, label: &str) -> bool {
        let script = format!("{}.map(it => it.disabled === true)[0]", labelled(label));
        eventually(&format!("a control {label:?}"), || self.eval(&script).as_bool())
    }

    #[track_caller]
    pub fn click(&self, label: &str) {
        self.click_first(label, &labelled(label));
    }

    #[track_caller]
    pub fn click_on(&self, css: &str) {
        self.click_first(css, &selected(css));
    }

    /// A refresh can move the element from under the mouse. Such a click is swallowed, and made again.
    #[track_caller]
    fn click_first(&self, what: &str, candidates: &str) {
        let aim = format!(
            "(() => {{
                const it = {candidates}.find(it => it.checkVisibility() && !it.disabled);
                if (!it || !('started' in document.documentElement.dataset)) return null;
                if (it.matches('dialog button') && document.documentElement.dataset.link !== 'live') return null;
                it.scrollIntoView({{block: 'center'}});
                const box = it.getClientRects()[0], x = box.x + box.width / 2, y = box.y + box.height / 2;
                if (!it.contains(document.elementFromPoint(x, y))) return null;
                window.aiming?.abort();
                window.aiming = new AbortController();
                window.hasMissed = true;
                addEventListener('click', event => {{
                    window.hasMissed = !it.contains(event.target);
                    if (window.hasMissed) {{ event.preventDefault(); event.stopPropagation(); }}
                }}, {{capture: true, once: true, signal: window.aiming.signal}});
                return [x, y];
            }})()"
        );
        until(&format!("a click on {what:?}"), || {
            let Value::Array(point) = self.eval(&aim) else { return false };
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1});
                self.call("Input.dispatchMouseEvent", event);
            }
            self.eval("window.hasMissed") != true
        });
    }

    /// Replaces the text of a field, or chooses the option with this value.
    #[track_caller]
    pub fn fill(&self, css: &str, text: &str) {
        let focus = format!(
            "(() => {{
                const it = {}.find(it => it.checkVisibility()), text = {};
                if (!it || !('started' in document.documentElement.dataset)) return null;
                it.focus();
                if (!it.options) {{ it.select(); return 'field'; }}
                if (![...it.options].some(option => option.value === text)) return null;
                it.value = text;
                for (const kind of ['input', 'change']) it.dispatchEvent(new Event(kind, {{bubbles: true}}));
                return 'choice';
            }})()",
            selected(css),
            json!(text)
        );
        match eventually(&format!("a field {css}"), || self.eval(&focus).as_str().map(|it| it == "field")) {
            true if text.is_empty() => self.press("Backspace"),
            true => drop(self.call("Input.insertText", json!({"text": text}))),
            false => {}
        }
    }

    pub fn allow_clipboard(&self) {
        let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        self.chromium.borrow_mut().call("", "Browser.grantPermissions", permissions).unwrap();
    }

    pub fn press(&self, key: &str) {
        let (code, text) = match key {
            "Backspace" => (8, ""),
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            character => (0, character),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn look(&self, theme: Theme, width: u32, height: u32) {
        let scheme = if matches!(theme, Theme::Dark) { "dark" } else { "light" };
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Of the whole page.
    pub fn screenshot(&self, path: impl AsRef<Path>, theme: Theme, width: u32) {
        self.look(theme, width, HEIGHT);
        let height = self.eval("document.documentElement.scrollHeight").as_u64().unwrap();
        self.look(theme, width, height.min(3000) as u32);
        let shot = self.call("Page.captureScreenshot", json!({}));
        let picture = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        std::fs::write(path, picture).unwrap();
        self.look(Theme::Light, DESKTOP, HEIGHT);
    }

    /// Checks that the page fits a phone. With `DAVIT_SCREENSHOTS` set to a folder, it also saves pictures there.
    #[track_caller]
    pub fn screenshots(&self, name: &str) {
        if let Some(folder) = std::env::var_os("DAVIT_SCREENSHOTS") {
            std::fs::create_dir_all(&folder).unwrap();
            let looks =
                [("light", Theme::Light, DESKTOP), ("dark", Theme::Dark, DESKTOP), ("phone", Theme::Light, PHONE)];
            for (look, theme, width) in looks {
                self.screenshot(Path::new(&folder).join(format!("{name}-{look}.png")), theme, width);
            }
        }
        self.look(Theme::Light, PHONE, HEIGHT);
        let fits = format!("innerWidth === {PHONE} && document.documentElement.scrollWidth <= {PHONE}");
        until(&format!("{name} to fit a phone"), || self.eval(&fits) == true);
        self.look(Theme::Light, DESKTOP, HEIGHT);
        until("the window to widen", || self.eval("innerWidth") == DESKTOP);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page's faults: {:?}", self.chromium.borrow().faults);
            // Asking a browser that has failed would panic again.
            if self.chromium.borrow().is_answering {
                eprintln!("the page said:\n{}", self.text());
            }
        } else {
            self.eval("0");
            assert_eq!(self.chromium.borrow().faults, [""; 0]);
        }
    }
}
