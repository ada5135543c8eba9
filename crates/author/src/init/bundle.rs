//! A new package from ytt templates, or from a whole bundle with its lock. They have their own values.

use super::{Start, ytt_step};
use crate::files::{self, Files};
use crate::{Error, Result, folder, lock, ytt_files};

pub(super) fn is_template(content: &[u8]) -> bool {
    String::from_utf8_lossy(content).lines().any(|line| davit_yaml::without_bom(line).starts_with("#@"))
}

pub(super) fn of_templates(mut bundle: Files) -> Result<Start> {
    // Templates both inside and outside config/ make that just one of their folders.
    let is_yaml = |path: &str| path.ends_with(".yml") || path.ends_with(".yaml");
    let is_outside = |path: &String| is_yaml(path) && !path.starts_with("config/");
    let mut outside = bundle.iter().filter(|(path, _)| is_outside(path));
    let is_laid_out = bundle.contains_key(lock::PATH)
        || !outside.any(|(_, content)| is_template(content) || ytt_files::holds_manifests(content))
            && bundle.keys().any(|path| path.starts_with("config/"));
    if !is_laid_out {
        bundle = bundle.into_iter().map(|(path, content)| (format!("config/{path}"), content)).collect();
    }
    let path = folder::template_path(&bundle);
    for lost in ytt_files::skipped(&ytt_files::under(&files::tree(&bundle), path), "").iter().filter(|it| it.is_lost) {
        let content = bundle.remove(&lost.path).unwrap_or_default();
        if !ytt_files::holds_manifests(&content) && !is_template(&content) {
            return Err(Error::new(format!("{} {}", lost.path, lost.explanation())));
        } else if bundle.insert(format!("{}.yml", lost.path), content).is_some() {
            return Err(Error::new(format!("{0} would become {0}.yml, which exists; rename one", lost.path)));
        }
    }
    Ok(Start { bundle, step: ytt_step(path), ..Start::default() })
}
