//! The flags that give values, shared by `install`, `diff` and `render`.

use std::path::PathBuf;

use davit_client::Values;

#[derive(clap::Args)]
#[group(id = "value_flags")]
pub(crate) struct ValueFlags {
    /// A values file, or - for standard input. Files replace what earlier commands gave, and later ones win
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// One value, such as image.tag=v2 or replicas=3. The others stay. For a chart it is Helm's: a=1,b[0].c=2,d={x,y}
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Like --set, and the value is always a string
    #[arg(long, value_name = "KEY=TEXT")]
    set_string: Vec<String>,
    /// For a chart: like --set, and the value is JSON
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// For a chart: like --set, and the value is the file's text
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// For a chart: one string, in which commas and backslashes mean nothing
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
}

impl ValueFlags {
    pub fn values(&self, reset: bool) -> Values {
        Values {
            files: self.values.clone(),
            set: self.set.clone(),
            set_string: self.set_string.clone(),
            set_json: self.set_json.clone(),
            set_file: self.set_file.clone(),
            set_literal: self.set_literal.clone(),
            reset,
        }
    }
}
