//! The `inline` source: files from the spec, Secrets and ConfigMaps.

use davit_api::{Inline, Inputs, Reference};

use crate::error::{Cause, Error, one_line};
use crate::path::{clean_path, prefix_of};
use crate::tree::{File, Tree, TreeBuilder};

/// The files that `inline` describes. Later sources overwrite earlier ones.
pub fn inline_files(inline: &Inline, inputs: &Inputs) -> Result<Tree, Error> {
    collect(inline, inputs).map_err(|cause| Error::new("inline", cause))
}

fn collect(inline: &Inline, inputs: &Inputs) -> Result<Tree, Cause> {
    let mut tree = TreeBuilder::default();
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
