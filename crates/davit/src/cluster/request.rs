//! The flags that say what an install should be, shared by `install` and `diff`.

use std::path::PathBuf;

use davit_client::{Request, Values};

use super::flags::name;

#[derive(clap::Args)]
pub(super) struct RequestFlags {
    /// The install
    #[arg(value_parser = name)]
    pub name: String,
    /// The package, such as web.example.com. Only a new install needs it
    #[arg(long, short, value_name = "NAME", value_parser = name)]
    package: Option<String>,
    /// A version, or a range such as ^1.2 to follow [default: as it is; for a new install, the newest release]
    #[arg(long, value_parser = range)]
    version: Option<String>,
    /// A values file, or - for standard input. Files replace what earlier commands gave, and later ones win
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// One value, such as image.tag=v2 or replicas=3. The others stay
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Like --set, and the value is always a string
    #[arg(long, value_name = "KEY=TEXT")]
    set_string: Vec<String>,
    /// First drops all of the install's values, also those that davit did not put there
    #[arg(long)]
    reset_values: bool,
    /// The namespace for objects that name none [default: the install's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    default_namespace: Option<String>,
}

fn range(text: &str) -> Result<String, davit_api::version::RangeError> {
    text.parse::<davit_api::version::Range>().map(|_| text.to_owned())
}

impl RequestFlags {
    pub fn request(&self) -> Request {
        Request {
            name: self.name.clone(),
            package: self.package.clone(),
            version: self.version.clone(),
            values: Values {
                files: self.values.clone(),
                set: self.set.clone(),
                set_string: self.set_string.clone(),
                reset: self.reset_values,
            },
            default_namespace: self.default_namespace.clone(),
            ..Request::default()
        }
    }
}
