//! The `ytt` step.

use davit_api::{Inline, YttStep};
use davit_fetch::{File, Tree};
use davit_yaml::Value;
use davit_ytt::{Cache, DataValues, Input, Mode};

use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::input_fields;
use crate::paths::{self, Selection};
use crate::schema::{self, Job, Layers};
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::values::{Sources, Values};
use crate::{Error, ErrorKind, Limits};

/// What ytt calls its standard input, in messages and file marks.
const STREAM_NAME: &str = "stdin.yml";
/// Roughly what ytt keeps for each input file.
const FILE_BYTES: usize = 256;

pub(crate) struct Step {
    paths: Vec<String>,
    inline: Option<Tree>,
    /// Without `pathsFrom`, if that is set. It can bring the consumer's values, as overlays.
    own_inline: Option<Tree>,
    values: Vec<Values>,
    file_marks: Vec<String>,
    strict: bool,
    ignore_unknown_comments: bool,
}

input_fields!(Step: paths, inline, own_inline, values, file_marks, strict, ignore_unknown_comments);

impl Step {
    pub(crate) fn new(spec: &YttStep, sources: &mut Sources<'_>) -> Result<Self, Error> {
        let YttStep { paths, inline, values_from, ignore_unknown_comments, strict, file_marks } = spec;
        let own_inline = inline.as_ref().filter(|inline| !inline.paths_from.is_empty());
        let own_inline = own_inline.map(|inline| Inline { paths_from: Vec::new(), ..inline.clone() });
        Ok(Self {
            own_inline: own_inline.map(|inline| sources.inline(&inline)).transpose()?,
            paths: paths.clone(),
            inline: inline.as_ref().map(|inline| sources.inline(inline)).transpose()?,
            values: sources.values(values_from)?,
            file_marks: file_marks.clone(),
            strict: *strict,
            ignore_unknown_comments: *ignore_unknown_comments,
        })
    }

    pub(crate) async fn run(self, state: StepData, tools: &Tools) -> Result<StepData, Error> {
        let (limits, templates) = (tools.limits.clone(), tools.templates.clone());
        tools.workers.run(move || self.render(state, &limits, &templates)).await
    }

    fn render(self, mut state: StepData, limits: &Limits, templates: &Cache) -> Result<StepData, Error> {
        let previous = state.stream.take();
        let mut input =
            self.input(self.inline.as_ref(), &state.files, previous.as_ref(), &mut state.secrecy, limits)?;
        if let Some(job) = state.values_job.take() {
            self.add_defaults(job, &mut input, previous.as_ref(), &mut state, (limits, templates))?;
        }
        drop(previous);
        let output = davit_ytt::render(&input, limits, templates)?;
        state.log(output.printed());
        state.stream = Some(Stream::Yaml(output.documents().cloned().collect()));
        Ok(state)
    }

    fn add_defaults(
        &self,
        job: Job,
        input: &mut Input,
        previous: Option<&Stream>,
        state: &mut StepData,
        (limits, templates): (&Limits, &Cache),
    ) -> Result<(), Error> {
        let inspect = |input: &Input, mode| inspect(input, mode, limits, templates);
        let base = inspect(input, Mode::DataValues)?;
        // A ytt schema sets every key that it has, and must get no other.
        let is_open = base.is_some() && inspect(input, Mode::OpenApiSchema)?.as_ref().is_some_and(is_no_schema);
        let mut overlaid = None;
        if let (Some(own_inline), Some(base)) = (&self.own_inline, &base) {
            let own = self.input(Some(own_inline), &state.files, previous, &mut state.secrecy, limits)?;
            overlaid = schema::difference(base, &inspect(&own, Mode::DataValues)?.unwrap_or_default());
        }
        let mut layers = Layers::new(base, state.secrecy.is_tainted());
        overlaid.iter().filter(|values| !values.is_empty()).for_each(|values| layers.add_given(values));
        layers.add(&self.values, &[], (&state.files, previous, &state.secrecy), limits)?;

        let outcome = job.examine(&layers, is_open, &mut |_, _| is_open);
        let defaults = job.conclude(outcome, &layers, state);
        input.data_values.splice(..0, defaults.first.map(DataValues::document));
        let last = defaults.last.map(DataValues::document);
        input.data_values.extend(if layers.is_secret { last.map(DataValues::secret) } else { last });
        Ok(())
    }

    fn input(
        &self,
        inline: Option<&Tree>,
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
        if let Some(inline) = inline {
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
        input.file_marks = self.file_marks.iter().map(|mark| mark.parse()).collect::<Result<_, davit_ytt::Error>>()?;
        input.options.strict = self.strict;
        input.options.ignore_unknown_comments = self.ignore_unknown_comments;
        Ok(input)
    }
}

/// What the templates alone give in this mode. `None` if they are at fault, which the render itself will report.
fn inspect(input: &Input, mode: Mode, limits: &Limits, templates: &Cache) -> Result<Option<Value>, Error> {
    let mut input = input.clone();
    input.data_values.clear();
    (input.options.mode, input.options.skip_validation) = (mode, true);
    match davit_ytt::render(&input, limits, templates) {
        Ok(output) => {
            let document = output.documents().next().cloned().unwrap_or_default();
            Ok(Budget::new(limits).count(&document).is_ok().then_some(document))
        }
        Err(error) if error.limit().is_some() => Err(error.into()),
        Err(_) => Ok(None),
    }
}

/// Without a schema, ytt describes the values as anything, with a default of null.
fn is_no_schema(open_api: &Value) -> bool {
    let values = ["components", "schemas", "dataValues"].into_iter().try_fold(open_api, Value::get);
    values.is_some_and(|values| values.get("type").is_none() && values.get("default").is_some_and(Value::is_null))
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

impl From<davit_ytt::Error> for Error {
    fn from(error: davit_ytt::Error) -> Self {
        let kind = if error.limit().is_some() { ErrorKind::Limit } else { ErrorKind::Invalid };
        Self::new(kind, with_headline(&error.to_string()))
    }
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
