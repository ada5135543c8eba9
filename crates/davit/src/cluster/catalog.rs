//! `davit package list` and `davit package show`.

use davit_client::{Listing, Offered, Repository, ValueRow, value_rows};
use serde_json::json;

use super::flags::{ClusterFlags, Output, name};
use super::show::{clipped, field, or_dash};
use crate::terminal::{Outcome, Table, note, one_line, print, warn};

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// Lists the packages of every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
pub(crate) struct ShowArgs {
    /// The package, such as web.example.com
    #[arg(value_parser = name)]
    package: String,
    /// The version whose values are shown [default: the newest release]
    #[arg(long)]
    version: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl ListArgs {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let everywhere = if self.all_namespaces { session.catalog_of_cluster().await? } else { None };
        let failing = session.failing_repositories(self.all_namespaces).await?;
        let (listings, searched) = if let Some(listings) = everywhere {
            (listings, "any namespace".to_owned())
        } else {
            if self.all_namespaces {
                warn(format!(
                    "you may not list the Packages of the cluster, so these are what {} can install",
                    session.namespace
                ));
            }
            let catalog = session.catalog(None).await?;
            catalog
                .unreadable
                .iter()
                .for_each(|global| warn(format!("you may not list the global Packages in {global}")));
            (catalog.listings, format!("namespace {}", catalog.namespaces.join(" or ")))
        };
        failing.iter().filter_map(Repository::fault).for_each(warn);
        if self.output.is_data() {
            return self.output.print(&listings);
        }
        if listings.is_empty() {
            note(format!("No packages in {searched}."));
            return Ok(());
        }
        let wide = self.output.is_wide();
        let mut table = Table::new(["NAME", "LATEST", "VERSIONS", "NAMESPACE", "DESCRIPTION"]);
        for listing in &listings {
            let mut namespaces: Vec<_> = listing.versions.iter().map(|offered| offered.namespace.as_str()).collect();
            namespaces.sort_unstable();
            namespaces.dedup();
            table.row([
                listing.name.as_str(),
                listing.latest().map_or("-", |offered| &offered.version),
                &if wide { versions(listing) } else { listing.versions.len().to_string() },
                &namespaces.join(", "),
                &one_line(&listing.metadata.short_description),
            ]);
        }
        Ok(table.print(self.output.is_wide())?)
    }
}

fn versions(listing: &Listing) -> String {
    listing.versions.iter().map(|offered| offered.version.as_str()).collect::<Vec<_>>().join(", ")
}

impl ShowArgs {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let catalog = session.catalog(Some(&self.package)).await?;
        session.failing_repositories(false).await?.iter().filter_map(Repository::fault).for_each(warn);
        let listing = catalog.listing(&self.package)?;
        let chosen = match &self.version {
            Some(version) => listing.versions.iter().find(|offered| offered.version == *version),
            None => listing.latest(),
        };
        let Offered { namespace, version, package } =
            chosen.ok_or_else(|| format!("{} has no such version; it has {}", listing.name, versions(listing)))?;
        let (about, spec, rows) = (&listing.metadata, &package.spec, value_rows(package));
        if self.output.is_data() {
            let mut data = json!(listing);
            (data["version"], data["values"]) = (json!(version), json!(rows));
            data["dependencies"] = json!(spec.dependencies);
            return self.output.print(&data);
        }
        field("Name", &listing.name)?;
        field("Title", &about.display_name)?;
        field(
            "About",
            if about.long_description.is_empty() { &about.short_description } else { &about.long_description },
        )?;
        field("Provider", &about.provider_name)?;
        field("Support", &about.support_description)?;
        field("Versions", versions(listing))?;
        print("")?;
        field("Version", format!("{version}, from namespace {namespace}"))?;
        field("Released", spec.released_at.as_deref().unwrap_or_default())?;
        field("Licenses", spec.licenses.join(", "))?;
        field("Kubernetes", spec.kubernetes_version_selection.as_ref().map_or("", |it| &it.constraints))?;
        field(
            "Needs",
            spec.dependencies.iter().map(|it| format!("{} {}\n", it.ref_name, it.constraints)).collect::<String>(),
        )?;
        field("Notes", &spec.release_notes)?;
        if rows.is_empty() {
            return Ok(field("Values", "this version describes none")?);
        }
        print("")?;
        let (mut table, wide) = (Table::new(["VALUE", "TYPE", "DEFAULT", "DESCRIPTION"]), self.output.is_wide());
        for ValueRow { key, kind, default, required, limits, description, .. } in &rows {
            let default =
                default.as_ref().map_or(if *required { "(required)" } else { "" }.to_owned(), ToString::to_string);
            let kind = clipped(kind, 30, wide);
            let kind = if limits.is_empty() { kind } else { format!("{kind} ({limits})") };
            table.row([key, &kind, or_dash(&clipped(&default, 30, wide)), &one_line(description)]);
        }
        Ok(table.print(self.output.is_wide())?)
    }
}
