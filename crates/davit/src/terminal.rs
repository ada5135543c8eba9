//! All that a command shows: lines, tables, progress, questions and its last word.
//!
//! Results go to stdout and the rest to stderr. Text can come from a cluster or a package, so whatever could drive
//! the terminal is shown as an escape.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::ops::Add;
use std::process::ExitCode;
use std::time::Duration;

use console::Style;
use indicatif::{ProgressBar, ProgressStyle};

/// Between columns.
const GAP: usize = 3;

/// An error is shown as one line. It gives exit code 1, unless it is an [`Exit`].
pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Ends a command with a given code. An empty message prints nothing.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Exit {
    pub code: u8,
    pub message: String,
}

impl Exit {
    pub const FAILED: u8 = 1;
    pub const USAGE: u8 = 2;

    pub fn with(code: u8, message: impl Display) -> Box<dyn std::error::Error> {
        Box::new(Self { code, message: message.to_string() })
    }
}

pub(crate) fn finish(outcome: Outcome) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // The reader, such as `head`, has seen enough. This is the code of a program that SIGPIPE ends.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::from(141);
    }
    let message = one_line(&error.to_string());
    if !message.is_empty() {
        note(Tone::Bad.of("davit: ") + message);
    }
    ExitCode::from(error.downcast_ref::<Exit>().map_or(Exit::FAILED, |exit| exit.code))
}

/// Runs a command's async part, without waiting for what it leaves running.
pub(crate) fn block_on<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

pub(crate) fn one_line(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Escapes control characters, apart from newline and tab, and the marks that reorder text.
fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
    Dim,
    Bold,
}

impl Tone {
    pub fn of(self, text: impl Display) -> Text {
        Text(vec![(self, harmless(&text.to_string()))])
    }

    /// It has colour only on a terminal, and without `NO_COLOR`.
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Good => Style::new().green(),
            Self::Warn => Style::new().yellow(),
            Self::Bad => Style::new().red(),
            Self::Dim => Style::new().dim(),
            Self::Bold => Style::new().bold(),
        }
    }
}

/// Text that is safe to print. Any string converts to it, and `+` joins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(Vec<(Tone, String)>);

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.of(text.as_ref())
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl Text {
    fn paint(&self, stream: fn(Style) -> Style) -> String {
        self.0.iter().map(|(tone, text)| stream(tone.style()).apply_to(text).to_string()).collect()
    }

    fn flattened(self) -> Self {
        Self(self.0.into_iter().map(|(tone, text)| (tone, text.replace(['\n', '\t'], " "))).collect())
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| console::measure_text_width(text)).sum()
    }
}

/// A line of the result, on stdout.
pub(crate) fn print(line: impl Into<Text>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", line.into().paint(Style::for_stdout).trim_end_matches(' '))
}

/// YAML or JSON, on stdout. A file or a pipe gets it byte for byte.
pub(crate) fn print_data(data: &str) -> io::Result<()> {
    let mut out = io::stdout();
    if out.is_terminal() { out.write_all(harmless(data).as_bytes()) } else { out.write_all(data.as_bytes()) }
}

/// A line that is not part of the result, on stderr.
pub(crate) fn note(line: impl Into<Text>) {
    let _ = writeln!(io::stderr(), "{}", line.into().paint(Style::for_stderr).trim_end_matches(' '));
}

pub(crate) fn warn(line: impl Display) {
    note(Tone::Warn.of("Warning: ") + line.to_string());
}

/// Asks a question that defaults to no. `None` if there is no terminal to ask on.
pub(crate) fn confirm(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} [y/N] ", Tone::Bold.of(question).paint(Style::for_stderr))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// Columns as kubectl prints them.
pub(crate) struct Table(Vec<Vec<Text>>);

impl Table {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        Self(vec![headings.into_iter().map(|heading| Tone::Bold.of(heading)).collect()])
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Text>>) {
        self.0.push(cells.into_iter().map(|cell| cell.into().flattened()).collect());
    }

    fn widths(&self) -> Vec<usize> {
        let columns = self.0.iter().map(Vec::len).max().unwrap_or_default();
        let widest = |column| self.0.iter().filter_map(|row| row.get(column)).map(Text::width).max();
        (0..columns).filter_map(widest).collect()
    }

    fn lines(&self) -> impl Iterator<Item = Text> {
        let widths = self.widths();
        self.0.iter().map(move |row| {
            let cells = row.iter().zip(&widths);
            cells.fold(Text::default(), |line, (cell, width)| {
                line + cell.clone() + " ".repeat(width - cell.width() + GAP)
            })
        })
    }

    /// Cuts the last column where a terminal would wrap it, unless `whole`.
    pub fn print(mut self, whole: bool) -> io::Result<()> {
        const LEAST_ROOM: usize = 20;
        if let Some((_, columns)) = console::Term::stdout().size_checked().filter(|_| !whole) {
            let taken: usize = self.widths().iter().rev().skip(1).map(|width| width + GAP).sum();
            let room = usize::from(columns).saturating_sub(taken).max(LEAST_ROOM);
            for cell in self.0.iter_mut().filter_map(|row| row.last_mut()).filter(|cell| cell.width() > room) {
                *cell = console::truncate_str(&cell.to_string(), room, "...").into();
            }
        }
        self.lines().try_for_each(print)
    }

    pub fn note(&self) {
        self.lines().for_each(note);
    }
}

/// Long work, on stderr: a spinner on a terminal, and elsewhere a line for each change. Dropping it ends it.
pub(crate) struct Progress {
    spinner: ProgressBar,
}

impl Progress {
    pub fn start(activity: impl Display) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(100));
        let progress = Self { spinner };
        progress.set(activity);
        progress
    }

    /// What is happening now.
    pub fn set(&self, activity: impl Display) {
        let activity = harmless(&one_line(&activity.to_string()));
        if self.spinner.is_hidden() && self.spinner.message() != activity {
            note(&activity);
        }
        self.spinner.set_message(activity);
    }

    /// A line that stays.
    pub fn note(&self, line: impl Into<Text>) {
        self.spinner.suspend(|| note(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(_, text)| f.write_str(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_the_terminal() {
        let shown = Text::from("a\u{1b}[2J\u{9b}b\rc\u{202e}\r\n\té").to_string();
        assert_eq!(shown, "a\\u{1b}[2J\\u{9b}b\\rc\\u{202e}\n\té");
    }

    #[test]
    fn columns_line_up_and_a_cell_cannot_forge_a_row() {
        let mut table = Table::new(["NAME", "STATE"]);
        table.row(["日本語", "a\nb"]);
        let lines: Vec<_> = table.lines().map(|line| line.to_string().trim_end().to_owned()).collect();
        assert_eq!(lines, ["NAME     STATE", "日本語   a b"]);
    }
}
