//! A failure as text for a person.

use std::cell::OnceCell;

use davit_starlark::{Error, Frame, rewrite_quoted};

use crate::Input;
use crate::redact::Redactor;
use crate::session::Session;

/// A longer stack shows this many frames from each end.
const FRAMES: usize = 8;
const LINE_WIDTH: usize = 200;

pub(crate) struct Report<'a> {
    input: &'a Input,
    session: &'a Session,
    redactor: OnceCell<Option<Redactor>>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(input: &'a Input, session: &'a Session) -> Self {
        Self { input, session, redactor: OnceCell::new() }
    }

    fn reveal(&self, message: &str) -> String {
        // Most renders print nothing, and need no redactor.
        if message.is_empty() {
            return String::new();
        }
        match self.redactor.get_or_init(|| Redactor::new(self.input, &self.session.limits)) {
            Some(redactor) => redactor.redact(message),
            None => rewrite_quoted(message, str::to_owned),
        }
    }

    pub(crate) fn printed(&self) -> String {
        self.reveal(&self.session.printed.borrow())
    }

    pub(crate) fn describe(&self, error: &Error) -> String {
        let mut lines = vec![self.reveal(error.marked_message()).trim_end().to_owned()];
        let frames = error.frames();
        for (position, frame) in frames.iter().enumerate() {
            if position < FRAMES || position + FRAMES >= frames.len() {
                lines.extend(self.frame(frame));
            } else if position == FRAMES {
                lines.push(format!("  ... {} more", frames.len() - 2 * FRAMES));
            }
        }
        lines.dedup();
        lines.push(format!("hint: {}", error.hint().unwrap_or_else(|| general_hint(error))));
        let printed = self.printed();
        if !printed.is_empty() {
            let recent = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(2048))..];
            lines.push(format!("printed before the error:\n{}", recent.trim_end()));
        }
        lines.join("\n")
    }

    fn frame(&self, frame: &Frame) -> Option<String> {
        let sources = self.session.sources.borrow();
        let file = sources.get(&frame.source)?;
        let function = match frame.function.as_str() {
            "" => String::new(),
            _ if file.secret => String::new(),
            name => format!("  in {name}\n"),
        };
        let line = file.content.split(|byte| *byte == b'\n').nth((frame.line as usize).saturating_sub(1));
        let text = match line {
            _ if file.secret => "(secret, not shown)".into(),
            Some(line) => String::from_utf8_lossy(&line[..line.len().min(LINE_WIDTH)]).replace(char::is_control, " "),
            None => String::new(),
        };
        Some(format!("{function}    {}:{} | {}", file.path, frame.line.max(1), text.trim()))
    }
}

fn general_hint(error: &Error) -> &'static str {
    match error.limit() {
        Some(_) => "if the template really needs more, raise this limit in the settings",
        None => "check the values that this line uses; print(...) and type(...) show them",
    }
}
