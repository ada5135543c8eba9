//! imgpkg's tar file: `manifest.json` holds every manifest and config, and each layer is an entry.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use davit_fetch::Reference;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::item::{Artifact, Item, Role};
use super::layers::{self, Layers, Meter, PARALLEL_LAYERS};
use crate::registry::{Blob, Manifest, digest_of, digest_tag};
use crate::{Author, Error, Result, counted, files};

const LISTING: &str = "manifest.json";
const MAX_LISTING_BYTES: u64 = 512 << 20;
const ROOT_LABEL: &str = "dev.carvel.imgpkg.copy.root-bundle";
/// With its path below the destination as the value.
const BELOW_LABEL: &str = "dev.davit.copy.below";
/// With its tag, if it has one. In `Tag`, imgpkg would write that into the bundle's repository.
const NAMED_LABEL: &str = "dev.davit.copy.named";
const BLOCK: u64 = 512;

macro_rules! go_structs {
    ($($item:item)*) => {$(
        #[derive(Default, Deserialize, Serialize)]
        #[serde(default, rename_all = "PascalCase")]
        $item
    )*};
}

go_structs! {
    struct Listed {
        image_index: Option<Described>,
        image: Option<Described>,
    }

    /// An image has `layers`, `config` and `manifest`. An index has the rest, and its own content.
    struct Described {
        refs: Vec<String>,
        tag: String,
        orig_ref: String,
        labels: Option<BTreeMap<String, String>>,
        layers: Option<Vec<Layer>>,
        config: Option<Content>,
        manifest: Option<Content>,
        images: Option<Vec<Described>>,
        indexes: Option<Vec<Described>>,
        #[serde(flatten)]
        index: Content,
    }

    struct Content {
        media_type: String,
        digest: String,
        raw: String,
    }

    struct Layer {
        media_type: String,
        digest: String,
        #[serde(rename = "DiffID")]
        diff_id: String,
        size: u64,
    }
}

pub(super) fn layer_name(digest: &str) -> String {
    digest_tag(digest, ".tar.gz")
}

impl Author {
    pub(super) async fn write_archive(&self, items: &[Item], layers: &Layers, path: &Path) -> Result<()> {
        let mut items_in_order = Vec::from_iter(items);
        items_in_order.sort_by_key(|item| (&item.artifact.manifest.digest, &item.original, &item.below));
        let listing: Vec<_> = items_in_order.into_iter().map(list).collect::<Result<_>>()?;
        let listing = Blob::Memory(serde_json::to_vec(&listing).map_err(Error::new)?.into());

        let (mut out, unwritable) = (BufWriter::new(files::draft(path)?), Error::io("write", path));
        append(&mut out, LISTING, &listing).map_err(&unwritable)?;
        let wanted = layers::distinct(items);
        self.doing(format!("Copying {} to {}", counted(wanted.len(), "layer"), path.display()));
        let meter = &Meter::new(self, &wanted);
        let downloads = stream::iter(wanted).map(|(from, layer)| async move {
            layers.get(self, from, layer, &meter.gauge()).await.map(|blob| (layer_name(&layer.digest), blob))
        });
        let mut downloads = downloads.buffered(PARALLEL_LAYERS);
        while let Some((name, blob)) = downloads.next().await.transpose()? {
            append(&mut out, &name, &blob).map_err(&unwritable)?;
        }
        out.write_all(&[0; 2 * BLOCK as usize]).map_err(&unwritable)?;
        let draft = out.into_inner().map_err(|error| unwritable(error.into_error()))?;
        draft.as_file().sync_all().and_then(|()| Ok(draft.persist(path)?)).map(drop).map_err(unwritable)
    }

    pub(super) async fn read_archive(&self, path: &Path) -> Result<(Vec<Item>, Layers)> {
        let file = Arc::new(File::open(path).map_err(Error::io("read", "it".as_ref()))?);
        let foreign = || Error::new("it is not a whole tar file from `davit package copy` or `imgpkg copy`");
        let entries = entries(&file).map_err(|_| foreign())?;
        let listing = entries.get(LISTING).filter(|it| it.size() <= MAX_LISTING_BYTES).ok_or_else(foreign)?;
        let listing: Vec<Listed> =
            serde_json::from_slice(&listing.to_bytes().map_err(|_| foreign())?).map_err(|_| foreign())?;
        let (layers, mut items) = (Layers::Tar(entries), Vec::new());
        for Listed { image_index, image } in listing {
            let described = image_index.or(image).ok_or_else(foreign)?;
            let label = |name| described.labels.as_ref().and_then(|labels| labels.get(name));
            let below = label(BELOW_LABEL).cloned().unwrap_or_default();
            let tag = Some(label(NAMED_LABEL).unwrap_or(&described.tag).clone()).filter(|tag| !tag.is_empty());
            check_place(&below, tag.as_deref())?;
            let role = match tag {
                tag if label(ROOT_LABEL).is_some() => Role::Root { tag },
                tag if label(NAMED_LABEL).is_some() => Role::Named { tag },
                Some(tag) if tag.starts_with("sha256-") => Role::Attachment { tag },
                _ => Role::Content,
            };
            let original = described.orig_ref.clone();
            items.push(Item { below, ..self.item(artifact(described)?, role, original, &layers).await? });
        }
        Ok((items, layers))
    }
}

/// Both go into URLs.
fn check_place(below: &str, tag: Option<&str>) -> Result<()> {
    let parse = |text: String| text.parse::<Reference>().ok().filter(|it| it.digest().is_none());
    if let Some(tag) = tag.filter(|tag| parse(format!("x:{tag}")).is_none_or(|it| it.tag() != Some(tag))) {
        return Err(Error::new(format!("{tag:?} is not a tag")));
    }
    if !below.is_empty() && parse(format!("localhost/{below}")).is_none_or(|it| it.tag().is_some()) {
        return Err(Error::new(format!("{below:?} is not the path of a repository")));
    }
    Ok(())
}

fn append(out: &mut impl Write, name: &str, blob: &Blob) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_size(blob.size());
    header.set_mode(0o644);
    header.set_cksum();
    out.write_all(header.as_bytes())?;
    blob.chunks().try_for_each(|chunk| out.write_all(&chunk?))?;
    out.write_all(&[0; BLOCK as usize][..(blob.size().next_multiple_of(BLOCK) - blob.size()) as usize])
}

fn entries(file: &Arc<File>) -> io::Result<HashMap<String, Blob>> {
    let (mut archive, length) = (tar::Archive::new(&**file), file.metadata()?.len());
    let located = archive.entries_with_seek()?.map(|entry| {
        let entry = entry?;
        let (offset, size) = (entry.raw_file_position(), entry.size());
        if offset.saturating_add(size) > length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        Ok((name, Blob::File { file: file.clone(), offset, size }))
    });
    located.collect()
}

fn list(item: &Item) -> Result<Listed> {
    let (tag, label) = match &item.role {
        Role::Root { tag } => (tag.clone().unwrap_or_default(), Some((ROOT_LABEL, String::new()))),
        Role::Named { tag } => (String::new(), Some((NAMED_LABEL, tag.clone().unwrap_or_default()))),
        Role::Attachment { tag } => (tag.clone(), None),
        Role::Content => (String::new(), None),
    };
    let labels = label.into_iter().chain((!item.below.is_empty()).then(|| (BELOW_LABEL, item.below.clone())));
    let labels = BTreeMap::from_iter(labels.map(|(name, value)| (name.to_owned(), value)));
    let labels = Some(labels).filter(|labels| !labels.is_empty());
    let described = Some(Described { tag, labels, orig_ref: item.original.clone(), ..describe(&item.artifact)? });
    Ok(match item.artifact.manifest.config {
        Some(_) => Listed { image: described, image_index: None },
        None => Listed { image: None, image_index: described },
    })
}

fn describe(artifact: &Artifact) -> Result<Described> {
    let content = |media_type: &str, raw: &[u8]| {
        let binary = |_| {
            Error::new(format!("{} has a config that is not text, which a tar file cannot hold", artifact.reference()))
        };
        let text = String::from_utf8(raw.to_vec()).map_err(binary)?;
        Ok::<_, Error>(Content { media_type: media_type.to_owned(), digest: digest_of(raw), raw: text })
    };
    let Artifact { manifest, config, children, .. } = artifact;
    let (own, refs) = (content(&manifest.media_type, &manifest.raw)?, vec![artifact.reference()]);
    if manifest.config.is_none() {
        let children: Vec<_> = children.iter().map(describe).collect::<Result<_>>()?;
        let (images, indexes) = children.into_iter().partition(|child| child.manifest.is_some());
        return Ok(Described {
            refs,
            index: own,
            images: Some(images),
            indexes: Some(indexes),
            ..Described::default()
        });
    }
    let settings: Value = serde_json::from_slice(config).unwrap_or_default();
    let layers = manifest.layers.iter().enumerate().map(|(index, layer)| Layer {
        media_type: layer.media_type.clone(),
        digest: layer.digest.clone(),
        diff_id: settings["rootfs"]["diff_ids"][index].as_str().unwrap_or(&layer.digest).to_owned(),
        size: layer.size,
    });
    let (layers, config) = (Some(layers.collect()), Some(content("", config)?));
    Ok(Described { refs, layers, config, manifest: Some(own), ..Described::default() })
}

/// Nothing that the listing states is believed: digests are taken anew from the content.
fn artifact(described: Described) -> Result<Artifact> {
    let Described { refs, config, manifest, images, indexes, index, .. } = described;
    let own = manifest.unwrap_or(index);
    let (manifest, config) = (Manifest::parse(own.raw.into())?, config.unwrap_or_default().raw);
    let children: Vec<_> = images.into_iter().chain(indexes).flatten().map(artifact).collect::<Result<_>>()?;
    let is_whole = manifest.digest == own.digest
        && manifest.config.iter().all(|expected| expected.digest == digest_of(config.as_bytes()))
        && manifest.children.iter().all(|listed| children.iter().any(|child| child.manifest.digest == listed.digest));
    if !is_whole {
        return Err(Error::new(format!(
            "the manifest {:?} is damaged: its content does not match its digest",
            own.digest
        )));
    }
    let repository = refs.first().map_or("", String::as_str).parse::<Reference>()?.repository();
    Ok(Artifact { repository, manifest, config: config.into(), children })
}
