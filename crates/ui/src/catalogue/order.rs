//! Previews a filled-in form, and installs it.

use axum::extract::{Path, State};
use davit_api::{Approval, PackageInstall};
use davit_client::{Access, Change, Rbac, Request, Right, Session, Values, is_name, subject_of};
use davit_yaml::Limits;
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use maud::{Markup, html};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::package::{FORM, chosen};
use super::values::{self, Given};
use crate::action::Action;
use crate::install::diff;
use crate::parts::{self, Tone};
use crate::{Done, Params, Part, Problem, Ui, local, paths};

struct Order {
    session: Session,
    /// It has no values.
    request: Request,
    given: Vec<Given>,
    lacks_namespace: bool,
}

pub(super) async fn preview(
    State(ui): State<Ui>,
    Path(at): Path<(String, String)>,
    form: Params,
) -> Result<Part, Problem> {
    local::run(async move || {
        let order = Order::read(&ui, &at, &form).await?;
        order.preview(&ui, paths::package(&at.0, &at.1)).await.map(Part)
    })
    .await
}

pub(super) async fn install(
    State(ui): State<Ui>,
    Path(at): Path<(String, String)>,
    form: Params,
) -> Result<Done, Problem> {
    local::run(async move || Order::read(&ui, &at, &form).await?.install(form.get("rights")).await).await
}

fn digest(rbac: &Rbac) -> String {
    hex::encode(Sha256::digest(json!(rbac.manifests()).to_string()))
}

impl Order {
    async fn read(ui: &Ui, (home, package): &(String, String), form: &Params) -> Result<Self, Problem> {
        let (name, account) = (form.get("name"), form.get("account"));
        if let Some(wrong) = [name].into_iter().chain((!account.is_empty()).then_some(account)).find(|it| !is_name(it))
        {
            return Err(Problem::new(format!("{wrong:?} is not a name: use lower-case letters, digits, - and dots.")));
        }
        let session = ui.session(form.get("namespace"))?;
        let catalog = ui.session(home)?.catalog(Some(package)).await?;
        let offered = chosen(catalog.listing(package)?, form.get("version"))?;
        let request = Request {
            name: name.into(),
            package: Some(package.clone()),
            version: Some(offered.version.clone()),
            access: if account.is_empty() { Access::Created } else { Access::Account(account.into()) },
            approval: (form.get("approval") == "Manual").then_some(Approval::Manual),
            ..Request::default()
        };
        let given = values::read(&offered.package, form)?;
        Ok(Self { lacks_namespace: session.lacks_namespace().await?, session, request, given })
    }

    /// Also gives the dependencies that nothing provides.
    async fn prepare(&self, takes: impl Fn(&Given) -> bool) -> Result<(Change, Vec<Change>), Problem> {
        let Self { session, request, .. } = self;
        if let Some(existing) = session.find(&session.namespace, &request.name).await? {
            return Err(Problem::new(format!("{existing} exists already. Choose another name.")));
        }
        let set = self.given.iter().filter(|it| takes(it)).map(Given::assignment).collect();
        let mut change =
            session.prepare(&Request { values: Values { set, ..Values::default() }, ..request.clone() }).await?;
        if change.before.install.is_some() {
            return Err(Problem::new(format!("{} has just been created. Choose another name.", change.before)));
        }
        change.check()?;
        let missing = session.missing_dependencies(&mut change).await?;
        Ok((change, missing))
    }

    async fn rights(&self, change: &Change) -> davit_client::Result<Option<Rbac>> {
        match change.creates_account {
            true => self.session.least_rights(change, self.session.logins()).await.map(Some),
            false => Ok(None),
        }
    }

    async fn install(self, shown_rights: &str) -> Result<Done, Problem> {
        let (session, name) = (&self.session, &self.request.name);
        let (change, _) = self.prepare(|_| true).await?;
        // An error of a render can quote a value, so it is the preview that tells why.
        let changed = || Problem::new("The rights that it needs are not those of the preview. Preview it again.");
        let rbac = self.rights(&change).await.map_err(|_| changed())?;
        if rbac.as_ref().map(digest).unwrap_or_default() != shown_rights {
            return Err(changed());
        }
        if self.lacks_namespace {
            session.create_namespace().await?;
        }
        session.write(&change, true).await?;
        if let Some(rbac) = &rbac {
            session.grant(rbac).await?;
        }
        session.write(&change, false).await?;
        let trouble = session.tidy_values(name).await.err().map(|error| format!(", but {error}")).unwrap_or_default();
        Ok(Done::new(format!("Created the install {name}{trouble}")).then(paths::install(&session.namespace, name)))
    }

    async fn preview(&self, ui: &Ui, target: String) -> Result<Markup, Problem> {
        let (session, namespace) = (&self.session, &self.session.namespace);
        // With the plain values inline, a render counts only the others as secret, and hides only those.
        let (change, missing) = self.prepare(|it| it.is_secret).await?;
        let change = change.for_git(values::tree(self.given.iter().filter(|it| !it.is_secret)));
        let outcome = session.masked_preview(&change).await;
        let (rbac, unknown_rights) =
            self.rights(&change).await.map_or_else(|error| (None, Some(error)), |it| (it, None));
        let refusal = match unknown_rights {
            Some(_) => Some("Name a service account, as davit cannot make one for it.".to_owned()),
            None => ui.refusal(session, &self.needed(rbac.as_ref())).await,
        };
        let install = Action::new("Install", target)
            .question(format!(
                "Install {} {} as {namespace}/{}?",
                change.package_name(),
                change.version(),
                self.request.name
            ))
            .detail(html! {
                @if self.lacks_namespace { p { "This creates the namespace " (namespace) "." } }
                @if let Some(rbac) = &rbac { p { "The account " (rbac.account()) " gets the rights of the preview." } }
                @if !self.given.is_empty() { p { "The values go into a Secret beside the install." } }
                @if self.given.iter().any(|it| it.is_secret) { p { "The command reads the secret ones from variables." } }
            })
            .command(self.command(ui, "install", &self.flags()))
            .field("rights", rbac.as_ref().map(digest).unwrap_or_default())
            .with_form(FORM)
            .primary()
            .refused(refusal);
        let body = html! {
            @if !missing.is_empty() {
                (parts::notice(Tone::Warn, "It will wait for packages that are not installed", html! {
                    @for it in &missing {
                        a href=(paths::with_query(&paths::package(namespace, it.package_name()), &[("version", it.version())])) {
                            (it.package_name()) " " (it.version())
                        }
                    }
                }))
            }
            @match &outcome {
                Err(error) => (parts::notice(Tone::Warn, "Its objects cannot be shown", html! { p { (parts::sentence(&error.to_string())) } })),
                Ok(outcome) => {
                    @for warning in &outcome.warnings { (parts::notice(Tone::Warn, parts::sentence(warning), html! {})) }
                    (diff::show(&outcome.changes, &self.command(ui, "diff", &[])))
                    @if !outcome.hooks.is_empty() { h3 { "Hooks" } (parts::code(outcome.hooks.join("\n"))) }
                }
            }
            @if let Some(rbac) = &rbac { (rights(rbac)) }
            @if let Some(error) = &unknown_rights {
                (parts::notice(Tone::Warn, "The rights that it needs cannot be worked out", html! {
                    @if outcome.is_ok() { p { (parts::sentence(&error.to_string())) } }
                    p { "Name a service account above. The YAML names one that it does not create." }
                }))
            }
            details.group {
                summary { strong { "YAML for git" } }
                pre.code id="yaml" tabindex="0" { (self.yaml(&change, rbac.as_ref())?) }
            }
            .row.end.actions { button.button type="button" data-copy="yaml" { "Copy YAML" } (install) }
        };
        Ok(parts::card("Preview", body))
    }

    fn needed(&self, rbac: Option<&Rbac>) -> Vec<Right> {
        let namespace = &self.session.namespace;
        let mut rights = vec![Right::create::<PackageInstall>(namespace)];
        rights.extend(self.lacks_namespace.then(|| Right::create::<Namespace>("")));
        rights.extend((!self.given.is_empty()).then(|| Right::create::<Secret>(namespace)));
        rights.extend(rbac.map(|_| Right::create::<ServiceAccount>(namespace)));
        let mut scopes = Vec::from_iter(rbac.into_iter().flat_map(Rbac::rules).map(|(scope, _)| scope));
        scopes.dedup();
        for scope in scopes {
            rights.extend(match scope {
                Some(namespace) => [Right::create::<Role>(namespace), Right::create::<RoleBinding>(namespace)],
                None => [Right::create::<ClusterRole>(""), Right::create::<ClusterRoleBinding>("")],
            });
        }
        rights
    }

    /// Those of `davit install` that `davit diff` lacks.
    fn flags(&self) -> Vec<&str> {
        let mut flags = match &self.request.access {
            Access::Account(account) => vec!["--service-account", account.as_str()],
            _ => vec!["--create-rbac"],
        };
        flags.extend(self.lacks_namespace.then_some("--create-namespace"));
        flags.extend(self.request.approval.iter().flat_map(|_| ["--approval", "Manual"]));
        flags
    }

    fn command(&self, ui: &Ui, verb: &str, flags: &[&str]) -> String {
        let Request { name, package, version, .. } = &self.request;
        let (package, version) = (package.as_deref().unwrap_or_default(), version.as_deref().unwrap_or_default());
        let mut words = [&[verb, name.as_str(), "--package", package, "--version", version][..], flags].concat();
        let (secret, plain): (Vec<_>, Vec<_>) = self.given.iter().partition(|it| it.is_secret);
        let assignments = Vec::from_iter(plain.into_iter().map(Given::assignment));
        words.extend(assignments.iter().flat_map(|assignment| ["--set", assignment.as_str()]));
        ui.command(&self.session.namespace, &words)
            + &String::from_iter(secret.into_iter().map(Given::flag_from_variable))
    }

    fn yaml(&self, change: &Change, rbac: Option<&Rbac>) -> Result<String, Problem> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.session.namespace}});
        let (secrets, install): (Vec<_>, Vec<_>) =
            change.manifests().into_iter().partition(|it| it["kind"] == "Secret");
        let mut manifests = Vec::from_iter(self.lacks_namespace.then_some(namespace));
        manifests.extend(rbac.into_iter().flat_map(Rbac::manifests).chain(install));
        let documents = Vec::from_iter(manifests.iter().map(davit_yaml::Value::from));
        let text = davit_yaml::to_yaml(&documents, &Limits::default()).map_err(Problem::new)?;
        let keys =
            Vec::from_iter(self.given.iter().filter(|it| it.is_secret).map(|it| it.key().escape_debug().to_string()));
        let remark = |secret: &Value| {
            let name = secret["metadata"]["name"].as_str().unwrap_or_default();
            format!("# Not for git: create the Secret {name}, with a values.yml that sets {}.\n", keys.join(", "))
        };
        Ok(secrets.iter().map(remark).chain([text]).collect())
    }
}

fn rights(rbac: &Rbac) -> Markup {
    html! {
        h3 { "Rights of the account " (rbac.account()) }
        table.list {
            thead { tr { th { "Where" } th { "Resources" } th { "Verbs" } } }
            tbody {
                @for (namespace, rule) in rbac.rules() {
                    tr {
                        td data-label="Where" { (namespace.unwrap_or("The whole cluster")) }
                        td data-label="Resources" { (subject_of(&rule)) }
                        td data-label="Verbs" { (rule.verbs.join(", ")) }
                    }
                }
            }
        }
    }
}
