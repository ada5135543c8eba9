//! Renders a directory and keeps track of which file gave which document.

use davit_fetch::Tree;
use davit_ytt::{Cache, File, Input, OutputFile};
use serde_json::Value;

use super::Renderer;
use crate::Error;
use crate::budget::Budget;

impl Renderer {
    /// Runs ytt on `directory`, with no values and plain comments allowed. Each document comes with its file's path.
    pub async fn render_by_file(&self, tree: &Tree, directory: &str) -> Result<Vec<(String, Value)>, Error> {
        let mut input = Input::default();
        input.options.ignore_unknown_comments = true;
        for (path, file) in tree.files_under(directory) {
            let converted = File::new(format!("{directory}/{path}"), file.content().clone());
            input.files.push(if file.is_secret() { converted.secret() } else { converted });
        }
        davit_ytt::sort_directory(&mut input.files);
        let limits = self.0.tools.limits.clone();
        let job = move || {
            // These files are read once, and would push Apps' templates out of the shared cache.
            let output = davit_ytt::render(&input, &limits, &Cache::new(0)).map_err(Error::from)?;
            let (mut budget, mut found) = (Budget::new(&limits), Vec::new());
            for file in output.files() {
                let OutputFile::Yaml { path, documents } = file else { continue };
                for document in documents {
                    found.push((path.clone(), budget.json(document).map_err(|error| error.within(path))?));
                }
            }
            Ok(found)
        };
        self.0.tools.workers.run(job).await
    }
}
