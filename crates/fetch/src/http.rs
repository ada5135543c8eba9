//! The `http` source: an archive, or any other single file.

use std::sync::Arc;

use davit_api::{HttpSource, Inputs};
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;

use crate::archive::{Item, Unpacker};
use crate::download::{Checksum, Downloadable, Downloads, parse_checksum};
use crate::error::{Cause, one_line};
use crate::layout;
use crate::links::{Links, copy_targets};
use crate::net::Remote;
use crate::oci::authorization;
use crate::path::{clean_path, parent_of, prefix_of};
use crate::secret::{LOGIN_KEYS, Secret};
use crate::settings::Settings;
use crate::tree::{File, Tree, TreeBuilder};

const TOKEN: &str = "token";

#[derive(Clone)]
pub(crate) struct Content {
    tree: Tree,
    /// Devices, and links that lead to nothing in the archive.
    broken: Arc<[String]>,
}

pub(crate) async fn fetch(downloads: &Downloads<Content>, source: &HttpSource, inputs: &Inputs) -> Result<Tree, Cause> {
    let secret = Secret::read(source.secret_ref.as_ref(), inputs, &[&LOGIN_KEYS[..], &[TOKEN]].concat())?;
    let mut remote = Remote::parse(&source.url, secret.login())?;
    if let Some(header) = bearer(&secret)? {
        remote.authorization = Some(header);
    }
    let expected = parse_checksum(&source.sha256);
    if expected.is_none() && !source.sha256.is_empty() {
        return Err(Cause::Invalid("sha256 must be 64 hex digits".into()));
    }
    let content = downloads.get(remote, expected).await.map_err(|cause| secret.explain(cause))?;
    let tree = layout::narrow(content.tree, &source.sub_path)?;
    // Leaving it out could drop a manifest, whose objects would then be pruned.
    let kept = prefix_of(&clean_path(&source.sub_path).unwrap_or_default());
    match content.broken.iter().find(|link| link.starts_with(&kept)) {
        Some(link) => Err(Cause::Malformed(format!(
            "archive entry {:?} is a link that leads to nothing in the archive, or a device",
            one_line(link)
        ))),
        None => Ok(tree),
    }
}

fn bearer(secret: &Secret<'_>) -> Result<Option<HeaderValue>, Cause> {
    let Some(token) = secret.get(TOKEN).map(str::trim) else { return Ok(None) };
    let refuse = |why: &str| Cause::Invalid(format!("the key {TOKEN} of the step's Secret {why}"));
    if secret.login().is_some() {
        return Err(refuse("cannot go with a username or password"));
    }
    if token.is_empty() {
        return Err(refuse("is empty"));
    }
    authorization("Bearer", token).map(Some).ok_or_else(|| refuse("holds a line break or another control character"))
}

impl Downloadable for Content {
    const WHAT: &'static str = "file";

    fn read(body: Vec<u8>, _: Checksum, remote: &Remote, settings: &Settings) -> Result<Self, Cause> {
        let items = match Unpacker::new(settings).read_if_archive(&body)? {
            Some(items) => items,
            None => vec![(file_name(remote), Item::File(File::new(body.into_boxed_slice())))],
        };
        let (mut tree, mut links) = (TreeBuilder::default(), Links::new());
        for (path, item) in items {
            match item {
                Item::File(file) => tree.add_file(path, file),
                Item::Directory => tree.add_directory(&path),
                Item::Link(target) => {
                    tree.add_directory(parent_of(&path));
                    links.insert(path, target);
                }
            }
        }
        let (tree, broken) = copy_targets(tree.build(), &links, settings)?;
        Ok(Self { tree, broken: broken.into() })
    }

    fn footprint(&self) -> usize {
        self.tree.footprint() + self.broken.iter().map(|link| link.len() + size_of::<String>()).sum::<usize>()
    }
}

fn file_name(remote: &Remote) -> String {
    let path = percent_decode_str(remote.url.path()).decode_utf8_lossy();
    let name = path.rsplit('/').next().and_then(clean_path).filter(|name| !name.is_empty());
    name.unwrap_or_else(|| "content".to_owned())
}
