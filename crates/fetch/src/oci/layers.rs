//! Flattening an image's layers into one tree.

use crate::archive::{Item, Unpacker};
use crate::error::Cause;
use crate::path::prefix_of;
use crate::tree::{Tree, TreeBuilder};

const WHITEOUT: &str = ".wh.";
const OPAQUE_WHITEOUT: &str = ".wh..wh..opq";

/// `layers` are lowest first.
pub(super) fn flatten(layers: Vec<Vec<u8>>, mut unpacker: Unpacker) -> Result<Tree, Cause> {
    let mut tree = TreeBuilder::default();
    for layer in layers {
        let mut additions = Vec::new();
        // Whiteouts hide only what lower layers hold, wherever they stand in their own.
        for (path, item) in unpacker.read_tar(&layer)? {
            let (directory, name) = path.rsplit_once('/').unwrap_or(("", &path));
            if name == OPAQUE_WHITEOUT {
                tree.remove(directory);
                tree.add_directory(directory);
            } else if let Some(hidden) = name.strip_prefix(WHITEOUT) {
                if !hidden.is_empty() {
                    tree.remove(&format!("{}{hidden}", prefix_of(directory)));
                }
            } else {
                additions.push((path, item));
            }
        }
        for (path, item) in additions {
            match item {
                Item::File(file) => tree.add_file(path, file),
                Item::Directory => tree.add_directory(&path),
                Item::Link(_) => tree.remove(&path),
            }
        }
    }
    Ok(tree.build())
}
