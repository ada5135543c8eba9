//! `davit package init`.

mod bundle;
mod chart;
mod helm_ignore;
mod manifests;
mod update;

use std::path::PathBuf;

use serde_json::json;

pub use self::update::UpdateRequest;
use crate::files::{self, Files};
use crate::folder::{self, BUNDLE, Folder, PACKAGE_FILE, PACKAGE_FILES};
use crate::render::{objects, render_folder};
use crate::scenario::Scenario;
use crate::{Author, Error, Result, counted, lock, packages};

fn ytt_step(path: &str) -> String {
    format!("      - ytt:\n          paths: [{path}]\n          ignoreUnknownComments: true")
}

#[derive(Debug, Clone, Default)]
pub struct InitRequest {
    pub folder: PathBuf,
    /// The package's refName. Default: from the chart's name, or else the folder's.
    pub name: Option<String>,
    pub version: Option<String>,
    /// Manifests, as a file, a folder or `-`; a chart, as a folder or a `.tgz`; or a bundle's folder.
    pub from: Option<PathBuf>,
    /// Without `from`: an image to run.
    pub image: Option<String>,
    pub dry_run: bool,
}

/// What a source gives a new package.
#[derive(Default)]
struct Start {
    bundle: Files,
    /// The first template step, as lines of `package.yml`.
    step: String,
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    /// Each path of the source that is not taken, and why.
    left_out: Vec<(String, &'static str)>,
}

impl Author {
    /// Never replaces a file.
    pub async fn init(&self, request: &InitRequest) -> Result<()> {
        let root = &request.folder;
        packages::check_version_flag(request.version.as_deref())?;
        if let Some(taken) =
            PACKAGE_FILES.iter().chain(&[BUNDLE]).map(|name| root.join(name)).find(|it| it.symlink_metadata().is_ok())
        {
            return Err(Error::new(format!("{} already exists; name a new folder", taken.display())));
        }
        let source =
            request.from.as_deref().map(|from| chart::read(from).transpose().unwrap_or_else(|| manifests::read(from)));
        let source = source.transpose()?;
        let found_name = source.as_ref().and_then(|start| start.name.clone()).unwrap_or_else(|| folder::name_of(root));
        let ref_name = request.name.clone().unwrap_or_else(|| folder::default_ref_name(&found_name));
        packages::check_ref_name(&ref_name)?;
        let short_name = folder::label(ref_name.split('.').next().unwrap_or_default());
        let mut start = source.map_or_else(|| example(&short_name, request.image.as_deref()), Ok)?;
        let version = request.version.clone().or(start.version).unwrap_or_else(|| "0.1.0".into());
        self.name_left_out(&start.left_out);

        let package = include_str!("files/package.yml")
            .replace("{step}", &start.step)
            .replace("{ref_name}", &scalar(&ref_name)?)
            .replace("{display_name}", &scalar(&short_name)?)
            .replace("{version}", &version)
            .replace("{description}", &scalar(&start.description.unwrap_or(format!("Installs {short_name}")))?);
        start.bundle.entry(lock::PATH.into()).or_insert(lock::text(&[])?);
        let bundle = start.bundle.into_iter().map(|(path, content)| (format!("{BUNDLE}/{path}"), content));
        let all: Files = bundle.chain([(PACKAGE_FILE.to_owned(), package.into())]).collect();
        if request.dry_run {
            all.keys().for_each(|path| self.done(format!("Would write {} (dry run)", root.join(path).display())));
            return Ok(());
        }
        all.iter().try_for_each(|(path, content)| files::write(&root.join(path), content))?;
        self.done(format!("Created {ref_name} {version}, with {}, in {}", counted(all.len(), "file"), root.display()));

        let rendered =
            render_folder(&self.pipeline(false)?, &mut Folder::read(self, root, None)?, &Scenario::default()).await;
        if let Err(error) = rendered.and_then(|rendered| objects(&rendered)) {
            self.warn(format!("it does not render yet: {}", error.cause()));
        }
        Ok(())
    }

    fn name_left_out(&self, left_out: &[(String, &str)]) {
        left_out.iter().for_each(|(path, why)| self.done(format!("Left out {path}: {why}")));
    }
}

/// Without an image it needs no registry but the author's own.
fn example(name: &str, image: Option<&str>) -> Result<Start> {
    // A Service's name starts with a letter.
    let name = scalar(&if name.starts_with(char::is_alphabetic) { name.to_owned() } else { format!("app-{name}") })?;
    let mut schema = include_str!("files/schema.yml").to_owned();
    let mut bundle = Files::new();
    bundle.insert("config/config.yml".into(), include_str!("files/config.yml").replace("{name}", &name).into());
    if let Some(image) = image {
        image.parse::<davit_fetch::Reference>()?;
        let workload = include_str!("files/workload.yml").replace("{name}", &name).replace("{image}", &scalar(image)?);
        bundle.insert("config/workload.yml".into(), workload.into());
        schema.push_str(include_str!("files/workload-schema.yml"));
    }
    bundle.insert("config/schema.yml".into(), schema.into());
    Ok(Start { bundle, step: ytt_step("config/"), ..Start::default() })
}

/// `text` on one line of YAML, quoted only if it must be.
fn scalar(text: &str) -> Result<String> {
    let plain = crate::to_yaml(&[text.into()])?;
    Ok(if plain.strip_suffix('\n') == Some(text) && !text.contains('\n') {
        text.to_owned()
    } else {
        json!(text).to_string()
    })
}
