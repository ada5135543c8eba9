//! The `ytt` step.

use davit_api::YttStep;
use davit_fetch::{File, Tree};
use davit_ytt::{Cache, DataValues, Input};

use crate::budget::Budget;
use crate::chain::{State, Tools};
use crate::paths::{self, Selection};
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::values::{Sources, Values};
use crate::{Error, ErrorKind, Limits};

/// What ytt calls its standard input, in messages and file marks.
const STREAM_NAME: &str = "stdin.yml";
/// Roughly what ytt keeps for each input file.
const FILE_BYTES: usize = 256;

#[derive(Hash)]
pub(crate) struct Step {
    paths: Vec<String>,
    inline: Option<Tree>,
    values: Vec<Values>,
    file_marks: Vec<String>,
    strict: bool,
    ignore_unknown_comments: bool,
}

impl Step {
    pub(crate) fn new(spec: &YttStep, sources: &mut Sources<'_>) -> Result<Self, Error> {
        let YttStep { paths, inline, values_from, ignore_unknown_comments, strict, file_marks } = spec;
        Ok(Self {
            paths: paths.clone(),
            inline: inline.as_ref().map(|inline| sources.inline(inline)).transpose()?,
            values: sources.values(values_from)?,
            file_marks: file_marks.clone(),
            strict: *strict,
            ignore_unknown_comments: *ignore_unknown_comments,
        })
    }

    pub(crate) async fn run(self, state: State, tools: &Tools) -> Result<State, Error> {
        let (limits, templates) = (tools.limits.clone(), tools.templates.clone());
        tools.workers.run(move || self.render(state, &limits, &templates)).await
    }

    fn render(self, mut state: State, limits: &Limits, templates: &Cache) -> Result<State, Error> {
        let previous = state.stream.take();
        let input = self.input(&state.files, previous.as_ref(), &mut state.secrecy, limits)?;
        drop(previous);
        let output = davit_ytt::render(&input, limits, templates).map_err(failure)?;
        state.log(output.printed());
        state.stream = Some(Stream::Yaml(output.documents().cloned().collect()));
        Ok(state)
    }

    fn input(
        &self,
        tree: &Tree,
        previous: Option<&Stream>,
        secrecy: &mut Secrecy,
        limits: &Limits,
    ) -> Result<Input, Error> {
        let mut reader = Reader { stream_is_secret: secrecy.is_tainted(), secrecy, budget: Budget::new(limits) };
        let mut input = Input::default();
        for path in paths::or_default(&self.paths, previous) {
            input.files.extend(reader.files(paths::select(path, tree, previous)?)?);
        }
        if let Some(inline) = &self.inline {
            input.files.extend(reader.files(paths::select(".", inline, None)?)?);
        }
        for values in &self.values {
            match values {
                Values::File { name, file } => input.data_values.push(DataValues::file(reader.file(name, file)?)),
                Values::Document(document) => input.data_values.push(DataValues::document(document.into())),
                Values::Path(path) => {
                    let mut selection =
                        paths::select(path, tree, previous).map_err(|error| error.within("valuesFrom"))?;
                    if let Selection::Directory(files) = &mut selection {
                        files.retain(|(path, _)| paths::has_extension(path, &["yml", "yaml"]));
                    }
                    input.data_values.extend(reader.files(selection)?.into_iter().map(DataValues::file));
                }
            }
        }
        input.file_marks =
            self.file_marks.iter().map(|mark| mark.parse()).collect::<Result<_, _>>().map_err(failure)?;
        input.options.strict = self.strict;
        input.options.ignore_unknown_comments = self.ignore_unknown_comments;
        Ok(input)
    }
}

/// Turns selections into ytt's files, carrying the secret mark along.
struct Reader<'a> {
    secrecy: &'a mut Secrecy,
    stream_is_secret: bool,
    budget: Budget,
}

impl Reader<'_> {
    fn files(&mut self, selection: Selection<'_>) -> Result<Vec<davit_ytt::File>, Error> {
        match selection {
            Selection::Stream(stream) => {
                let text = stream.to_yaml(&self.budget)?;
                self.budget.allocate(text.len())?;
                let file = davit_ytt::File::new(STREAM_NAME, text);
                Ok(vec![if self.stream_is_secret { file.secret() } else { file }])
            }
            Selection::File(name, file) => Ok(vec![self.file(&name, file)?]),
            Selection::Directory(files) => {
                let mut files: Vec<_> =
                    files.into_iter().map(|(path, file)| self.file(path, file)).collect::<Result<_, _>>()?;
                davit_ytt::sort_directory(&mut files);
                Ok(files)
            }
        }
    }

    fn file(&mut self, path: &str, file: &File) -> Result<davit_ytt::File, Error> {
        self.budget.allocate(FILE_BYTES + path.len())?;
        self.secrecy.note(file);
        let converted = davit_ytt::File::new(path, file.content().clone());
        Ok(if file.is_secret() { converted.secret() } else { converted })
    }
}

pub(crate) fn failure(error: davit_ytt::Error) -> Error {
    let kind = if error.limit().is_some() { ErrorKind::Limit } else { ErrorKind::Invalid };
    Error::new(kind, with_headline(&error.to_string()))
}

/// ytt gives the cause first and the place later. Here the first line is often all that is shown, so it gets both.
fn with_headline(report: &str) -> String {
    let (cause, details) = report.split_once('\n').unwrap_or((report, ""));
    let mut headline = cause.to_owned();
    if cause.trim_end().ends_with(':') {
        let first = details.lines().find(|line| !line.trim().is_empty()).filter(|line| frame_place(line).is_none());
        let more = details.lines().filter(|line| line.starts_with("- ")).count().saturating_sub(1);
        headline = format!("{} {}", headline.trim_end(), first.unwrap_or_default().trim().trim_start_matches("- "));
        headline.extend((more > 0).then(|| format!(" (and {more} more)")));
    }
    if let Some(place) = details.lines().find_map(frame_place).filter(|place| !headline.contains(place)) {
        headline = format!("{place}: {headline}");
    }
    format!("{headline}\n{details}").trim_end().to_owned()
}

/// The `file:line` of a line such as `    app.yml:2 | text`. The innermost frame comes first.
fn frame_place(line: &str) -> Option<&str> {
    let (place, _) = line.strip_prefix("    ")?.split_once(" |")?;
    place.rsplit_once(':')?.1.parse::<u32>().is_ok().then_some(place)
}
