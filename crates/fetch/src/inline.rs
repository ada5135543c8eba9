//! The `inline` source: files from the spec, Secrets and ConfigMaps.

use davit_api::{Inline, Inputs, Reference};

use crate::error::{Cause, Error, one_line};
use crate::memory;
use crate::path::{clean_path, prefix_of};
use crate::tree::{File, Tree, TreeBuilder};

/// One Secret can be listed any number of times, so the API server's limits do not bound the total.
const MAX_BYTES: usize = 16 << 20;
/// Charged for each file, so that their number is bounded too.
const BYTES_PER_FILE: usize = 256;

/// The files that `inline` describes. Later sources overwrite earlier ones.
pub fn inline_files(inline: &Inline, inputs: &Inputs) -> Result<Tree, Error> {
    collect(inline, inputs).map_err(|cause| Error::new("inline", cause))
}

fn collect(inline: &Inline, inputs: &Inputs) -> Result<Tree, Cause> {
    let (mut tree, mut bytes) = (TreeBuilder::default(), 0);
    for (path, content) in &inline.paths {
        add(&mut tree, path, File::new(content.clone()))?;
    }
    for source in &inline.paths_from {
        let (reference, location) = match (&source.secret_ref, &source.config_map_ref) {
            (Some(secret), None) => (Reference::Secret(secret.name.clone()), secret),
            (None, Some(map)) => (Reference::ConfigMap(map.name.clone()), map),
            _ => {
                return Err(Cause::Invalid("each pathsFrom entry needs exactly one of secretRef, configMapRef".into()));
            }
        };
        for (key, value) in inputs.entries(&reference, &location.key)? {
            bytes += BYTES_PER_FILE + location.directory_path.len() + key.len() + value.len();
            if bytes > MAX_BYTES {
                return Err(Cause::TooLarge { what: "content of pathsFrom", limit: MAX_BYTES as u64 });
            }
            memory::charge(value.len())?;
            let file =
                if source.secret_ref.is_some() { File::secret(value.to_vec()) } else { File::new(value.to_vec()) };
            add(&mut tree, &format!("{}{key}", prefix_of(&location.directory_path)), file)?;
        }
    }
    Ok(tree.build())
}

fn add(tree: &mut TreeBuilder, path: &str, file: File) -> Result<(), Cause> {
    let refuse = |why| Cause::Invalid(format!("path {:?} {why}", one_line(path)));
    let clean =
        clean_path(path).filter(|clean| !clean.is_empty()).ok_or_else(|| refuse("names no file inside the tree"))?;
    if tree.conflicts_with(&clean) {
        return Err(refuse("needs one name to be both a file and a directory"));
    }
    tree.add_file(clean, file);
    Ok(())
}
