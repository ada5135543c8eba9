//! The flags that say what an install should be, shared by `install` and `diff`.

use davit_client::{ChartAddress, Request};
use davit_fetch::Relocation;

use super::flags::name;
use crate::values::ValueFlags;

#[derive(clap::Args)]
pub(super) struct RequestFlags {
    /// The package, such as web.example.com. Only a new install needs it
    #[arg(long, short, value_name = "NAME", value_parser = name)]
    package: Option<String>,
    /// A Helm chart instead, such as https://charts.example.com/web or oci://example.com/charts/web
    #[arg(long, value_name = "REPOSITORY/CHART", conflicts_with = "package")]
    chart: Option<ChartAddress>,
    /// The Secret with the credentials for the chart's repository
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with = "package")]
    chart_secret: Option<String>,
    /// Where `davit package copy` took the chart, so that the objects name the copies of its images
    #[arg(long, value_name = "REGISTRY/REPOSITORY", conflicts_with = "package")]
    images_copied_to: Option<Relocation>,
    /// A version, or a range such as ^1.2 to follow [default: as it is; for a new install, the newest release]
    #[arg(long, value_parser = range)]
    version: Option<String>,
    #[command(flatten)]
    values: ValueFlags,
    /// First drops all of the install's values, also those that davit did not put there
    #[arg(long)]
    reset_values: bool,
    /// The namespace for objects that name none [default: the install's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    default_namespace: Option<String>,
}

fn range(text: &str) -> Result<String, davit_api::version::RangeError> {
    if davit_api::version::parse_loose(text).is_some() {
        return Ok(text.to_owned());
    }
    text.parse::<davit_api::version::Range>().map(|_| text.to_owned())
}

impl RequestFlags {
    pub fn request(&self, name: &str) -> Request {
        Request {
            name: name.to_owned(),
            package: self.package.clone(),
            chart: self.chart.clone(),
            chart_secret: self.chart_secret.clone(),
            images_copied_to: self.images_copied_to.as_ref().map(Relocation::to_string),
            version: self.version.clone(),
            values: self.values.values(self.reset_values),
            default_namespace: self.default_namespace.clone(),
            ..Request::default()
        }
    }
}
