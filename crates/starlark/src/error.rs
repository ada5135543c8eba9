use std::fmt::{self, Display};

use crate::Limit;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const OPEN: char = '\u{1}';
const CLOSE: char = '\u{2}';
/// Longer quotations are cut.
const LONGEST: usize = 4096;

/// Marks the part of a message that came from a program or its data, so that a host can withhold it.
pub struct Quoted<T>(pub T);

impl<T: Display> Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:.*}", LONGEST + 1, self.0);
        let kept = &text[..text.floor_char_boundary(LONGEST)];
        let rest = if kept.len() < text.len() { "..." } else { "" };
        write!(f, "{OPEN}{}{CLOSE}{rest}", kept.replace([OPEN, CLOSE], ""))
    }
}

/// Replaces each [`Quoted`] part of a message with what `show` makes of it.
pub fn rewrite_quoted(message: &str, mut show: impl FnMut(&str) -> String) -> String {
    let mut parts = message.split(OPEN);
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (quoted, rest) = part.split_once(CLOSE).unwrap_or((part, ""));
        text += &show(quoted);
        text += rest;
    }
    text
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => {
        return Err($crate::Error::new(format!($($format)*)))
    };
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    message: String,
    hint: Option<&'static str>,
    limit: Option<Limit>,
    frames: Vec<Frame>,
    /// The line reached in the function that is being left.
    line: Option<u32>,
}

/// One place in the call stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Empty where no code was running.
    pub function: String,
    pub source: u32,
    pub line: u32,
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// A failure that the program asked for.
    #[cold]
    pub fn requested(message: impl Display) -> Self {
        Self::new(message.to_string()).with_hint("the template's own check failed; look at the values that it tests")
    }

    #[cold]
    pub fn past_limit(limit: Limit, setting: impl Display) -> Self {
        let mut error = Self::new(format!("exceeded the {limit} limit of {setting}"));
        error.0.limit = Some(limit);
        error
    }

    #[must_use]
    pub fn with_hint(mut self, hint: &'static str) -> Self {
        self.0.hint = Some(hint);
        self
    }

    /// A general hint, for an error that has no better one. Passing a limit has a hint of its own.
    #[must_use]
    pub fn or_hint(mut self, hint: &'static str) -> Self {
        if self.0.limit.is_none() {
            self.0.hint.get_or_insert(hint);
        }
        self
    }

    /// Puts `context` before the message, unless a deep stack has made it long already.
    #[must_use]
    pub fn within(mut self, context: impl Display) -> Self {
        if self.0.limit.is_none() && self.0.message.len() < 2 * LONGEST {
            self.0.message = format!("{context}: {}", self.0.message);
        }
        self
    }

    /// Adds an outer frame.
    #[must_use]
    pub fn in_frame(mut self, function: &str, source: u32, line: u32) -> Self {
        let line = self.0.line.take().unwrap_or(line);
        self.0.frames.push(Frame { function: function.into(), source, line });
        self
    }

    #[cold]
    pub(crate) fn at(mut self, line: u32) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    /// The message with its [`Quoted`] parts still marked: see [`rewrite_quoted`].
    pub fn marked_message(&self) -> &str {
        &self.0.message
    }

    pub fn hint(&self) -> Option<&'static str> {
        self.0.hint
    }

    /// Set when a limit was passed. A host must not let a program catch such an error.
    pub fn limit(&self) -> Option<Limit> {
        self.0.limit
    }

    /// Innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.0.frames
    }
}

/// The message with nothing withheld.
impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&rewrite_quoted(&self.0.message, str::to_owned))
    }
}

impl std::error::Error for Error {}
