//! A bundle's note of what else its Package fetches, so that a copy of the bundle alone can tell that it is not whole.

use davit_api::FetchStep;
use davit_fetch::without_login;

use crate::files::Files;
use crate::folder::{Folder, is_own};
use crate::packages::app_of;

/// With no ending, so that no template step reads it.
const PATH: &str = ".imgpkg/other-sources";

/// `None` for a step that needs no server. A URL is left out, as it can hold a login.
pub(crate) fn describe(step: &FetchStep) -> Option<String> {
    Some(match step {
        FetchStep { inline: Some(_), .. } => return None,
        FetchStep { imgpkg_bundle: Some(bundle), .. } => format!("the bundle {}", without_login(&bundle.image)),
        FetchStep { image: Some(image), .. } => format!("the image {}", without_login(&image.url)),
        FetchStep { helm_chart: Some(chart), .. } => format!("the chart {}", chart.name),
        FetchStep { git: Some(_), .. } => "the git source".to_owned(),
        _ => "the http source".to_owned(),
    })
}

pub(crate) fn write(folder: &mut Folder) {
    let others = app_of(&mut folder.package).fetch.iter().filter(|step| !is_own(step));
    let lines: String = others.filter_map(describe).map(|line| line + "\n").collect();
    folder.bundle.remove(PATH);
    folder.bundle.extend((!lines.is_empty()).then(|| (PATH.to_owned(), lines.into())));
}

pub(crate) fn read(bundle: &Files) -> Vec<String> {
    let text = bundle.get(PATH).map(|content| String::from_utf8_lossy(content)).unwrap_or_default();
    text.lines().take(100).map(|line| line.escape_debug().take(300).collect()).collect()
}
