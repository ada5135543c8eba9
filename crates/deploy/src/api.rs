//! Requests to the API server, on untyped objects.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::{Method, Request};
use http_body_util::{BodyExt, Limited};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::cluster::Unanswered;
use crate::names::{self, FIELD_MANAGER, Kind};
use crate::object::{self, Object};
use crate::remote::TooLarge;
use crate::report::one_line;
use crate::server_text::{Complaint, abridge, why_undecodable};
use crate::{AppId, Error, ObjectRef, Target};

/// Longer than the API server's own limit of a minute, so that its reason arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
/// For any server. One that a tenant chose has the far lower limits of [`crate::remote`].
const REPLY_LIMIT: usize = 256 << 20;
const PAGE_SIZE: usize = 250;
const MOST_PAGES: usize = 4000;
const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const JSON_PATCH: &str = "application/json-patch+json";
const MERGE: &str = "application/merge-patch+json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A kind as one API version serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Status is written through a subresource, so a manifest cannot set it.
    pub has_status: bool,
}

impl Resource {
    /// A namespaced kind that every cluster serves as `v1`.
    pub(crate) fn well_known((group, kind): Kind) -> Arc<Self> {
        let plural = format!("{}s", kind.to_lowercase());
        let (group, kind) = (group.into(), kind.into());
        Arc::new(Self { group, version: "v1".into(), kind, plural, namespaced: true, has_status: false })
    }

    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// An empty namespace means all of them.
    pub(crate) fn collection(&self, namespace: &str) -> String {
        let (root, plural) = (api_root(&self.group, &self.version), escape(&self.plural));
        match namespace {
            "" => format!("{root}/{plural}"),
            _ => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
        }
    }

    pub(crate) fn path(&self, object: &ObjectRef) -> String {
        format!("{}/{}", self.collection(&object.namespace), escape(&object.name))
    }

    pub(crate) fn key(&self, object: &Value) -> ObjectRef {
        ObjectRef::new(&self.group, &self.kind, object.namespace(), object.name())
    }
}

pub(crate) fn api_root(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", escape(version)),
        _ => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// A request that did not succeed. `code` is 0 if no answer came.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub code: u16,
    pub message: String,
}

impl From<TooLarge> for Refusal {
    fn from(excess: TooLarge) -> Self {
        Self { code: Self::TOO_LARGE, message: excess.to_string() }
    }
}

impl Refusal {
    /// Stands in for the status of a reply that was cut off at a limit.
    pub(crate) const TOO_LARGE: u16 = 1;

    pub(crate) fn unanswered(cause: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(cause), |error| error.source()).last().unwrap_or(cause);
        match root.downcast_ref::<TooLarge>() {
            Some(excess) => excess.clone().into(),
            None => Self { code: 0, message: format!("no answer from the API server: {root}") },
        }
    }

    /// The same request may well succeed in a moment.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 429 | 500..)
    }

    /// A webhook with side effects is in the way.
    pub(crate) fn forbids_dry_run(&self) -> bool {
        Complaint::NoDryRun.is_in(&self.message)
    }

    /// The object has changed since it was read.
    pub(crate) fn is_conflict(&self) -> bool {
        self.code == 409 || self.code == 422 && Complaint::PatchRejected.is_in(&self.message)
    }

    pub(crate) fn during(self, action: impl Into<String>) -> Error {
        Error::Request { action: action.into(), code: self.code, message: abridge(&self.message) }
    }
}

/// The server calls a patched object that it cannot decode invalid, and a new one a bad request.
fn as_for_a_create(refusal: Refusal) -> Refusal {
    why_undecodable(&refusal.message).map(|why| Refusal { code: 400, message: why.into() }).unwrap_or(refusal)
}

/// How the server is to take a write.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub dry_run: bool,
    /// An unknown field is refused, and not dropped.
    pub strict: bool,
}

impl Terms {
    pub(crate) const DRY_RUN: Self = Self { dry_run: true, strict: false };

    fn query(self, resource: &Resource) -> String {
        let manager = names::field_manager(&resource.group);
        let validation = if self.strict { "Strict" } else { "Ignore" };
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        format!("?fieldManager={manager}&fieldValidation={validation}{dry_run}")
    }
}

pub(crate) struct Reply {
    pub body: Value,
    pub created: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

#[derive(Clone)]
pub(crate) struct Api {
    pub client: kube::Client,
    writer: Option<(Unanswered, AppId)>,
}

impl Api {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, writer: None }
    }

    /// For a run. Its writes are seen through to their answer even if it is dropped.
    pub(crate) fn writing_for(target: &Target) -> Self {
        Self { client: target.client.clone(), writer: Some((target.cluster.unanswered().clone(), target.app.clone())) }
    }

    async fn exchange(&self, request: http::request::Builder, body: Vec<u8>) -> Result<RawReply, Refusal> {
        let request = request.body(body.into()).map_err(|error| Refusal { code: 400, message: error.to_string() })?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let body = Limited::new(body, REPLY_LIMIT).collect().await.map_err(kube::Error::Service)?;
            Ok((head, Vec::from(body.to_bytes())))
        };
        let (head, body) = match tokio::time::timeout(REQUEST_TIMEOUT, exchange).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(kube::Error::Api(status))) => return Err(Refusal { code: status.code, message: status.message }),
            Ok(Err(error)) => return Err(Refusal::unanswered(&error)),
            Err(elapsed) => return Err(Refusal::unanswered(&elapsed)),
        };
        if head.status.is_success() {
            return Ok((head, body));
        }
        let message = match serde_json::from_slice::<Value>(&body) {
            Ok(status) if status["message"].is_string() => status["message"].text().into(),
            _ => format!("{}: {}", head.status, one_line(&String::from_utf8_lossy(&body), 200)),
        };
        Err(Refusal { code: head.status.as_u16(), message })
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Reply, Refusal> {
        let (head, body) = self.exchange(request, body).await?;
        let warnings = head.headers.get_all(WARNING).iter().filter_map(|header| {
            let (_, quoted) = header.to_str().ok()?.split_once(" - ")?;
            serde_json::from_str(quoted).ok()
        });
        Ok(Reply {
            body: serde_json::from_slice(&body).map_err(|error| Refusal::unanswered(&error))?,
            created: head.status == http::StatusCode::CREATED,
            warnings: warnings.collect(),
        })
    }

    async fn write(&self, method: Method, path: &str, media: &str, body: &Value) -> Result<Reply, Refusal> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, media).header(ACCEPT, JSON);
        let body = serde_json::to_vec(body).map_err(|error| Refusal::unanswered(&error))?;
        let Some((unanswered, app)) = &self.writer else { return self.send(request, body).await };
        let (api, sent) = (Self::new(self.client.clone()), unanswered.add(app));
        let write = tokio::spawn(async move {
            let _sent = sent;
            api.send(request, body).await
        });
        write.await.map_err(|error| Refusal::unanswered(&error))?
    }

    /// `None` if there is nothing at `path`.
    pub(crate) async fn get_path(&self, path: &str) -> Result<Option<Value>, Refusal> {
        match self.send(Request::get(path).header(ACCEPT, JSON), Vec::new()).await {
            Ok(reply) => Ok(Some(reply.body)),
            Err(Refusal { code: 404, .. }) => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }

    pub(crate) async fn get_text(&self, path: &str) -> Result<String, Refusal> {
        let (_, body) = self.exchange(Request::get(path), Vec::new()).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    pub(crate) async fn get(&self, resource: &Resource, key: &ObjectRef) -> Result<Option<Value>, Refusal> {
        self.get_path(&resource.path(key)).await
    }

    pub(crate) async fn get_metadata(&self, resource: &Resource, key: &ObjectRef) -> Result<Option<Value>, Refusal> {
        match self.send(Request::get(resource.path(key)).header(ACCEPT, METADATA), Vec::new()).await {
            Err(Refusal { code: 404, .. }) => Ok(None),
            reply => Ok(Some(reply?.body)),
        }
    }

    pub(crate) async fn read(&self, resource: &Resource, key: &ObjectRef) -> Result<Option<Value>, Error> {
        self.get(resource, key).await.map_err(|refusal| refusal.during(format!("read {key}")))
    }

    /// Shows `visit` each matching object until it returns false. Returns the list's resource version.
    pub(crate) async fn visit(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
        detail: Detail,
        mut visit: impl FnMut(Value) -> bool,
    ) -> Result<String, Refusal> {
        let (collection, selector) = (resource.collection(namespace), escape(selector).to_string());
        let accept = if detail == Detail::Metadata { METADATA_LIST } else { JSON };
        let (mut size, mut resume) = (PAGE_SIZE, String::new());
        for _ in 0..MOST_PAGES {
            let path = format!("{collection}?limit={size}&labelSelector={selector}{resume}");
            let mut page = match self.send(Request::get(&path).header(ACCEPT, accept), Vec::new()).await {
                // An honest server's page can be too large as well, if its objects are.
                Err(Refusal { code: Refusal::TOO_LARGE, .. }) if size > 1 => {
                    size = size.div_ceil(25);
                    continue;
                }
                reply => reply?.body,
            };
            if let Some(Value::Array(items)) = object::take(&mut page, &[], "items") {
                for mut item in items {
                    // Items of built-in kinds come without these.
                    object::set(&mut item, &[], "apiVersion", resource.api_version());
                    object::set(&mut item, &[], "kind", resource.kind.as_str());
                    if !visit(item) {
                        return Ok(page.resource_version().into());
                    }
                }
            }
            match page["metadata"]["continue"].text() {
                "" => return Ok(page.resource_version().into()),
                token => {
                    let next = format!("&continue={}", escape(token));
                    // The same page again means that the list has no end.
                    if next == resume {
                        break;
                    }
                    resume = next;
                }
            }
        }
        Err(TooLarge::Count(MOST_PAGES, "pages").into())
    }

    pub(crate) async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
        detail: Detail,
    ) -> Result<Vec<Value>, Refusal> {
        let mut items = Vec::new();
        let keep = |item| {
            items.push(item);
            true
        };
        self.visit(resource, namespace, selector, detail, keep).await?;
        Ok(items)
    }

    pub(crate) async fn post(&self, resource: &Resource, body: &Value, terms: Terms) -> Result<Reply, Refusal> {
        let reply = self
            .write(Method::POST, &(resource.collection(body.namespace()) + &terms.query(resource)), JSON, body)
            .await?;
        Ok(Reply { created: true, ..reply })
    }

    pub(crate) async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectRef,
        operations: &Value,
        terms: Terms,
    ) -> Result<Reply, Refusal> {
        let path = resource.path(key) + &terms.query(resource);
        self.write(Method::PATCH, &path, JSON_PATCH, operations).await.map_err(as_for_a_create)
    }

    /// A server-side apply that wins every conflict.
    pub(crate) async fn apply(
        &self,
        resource: &Resource,
        key: &ObjectRef,
        body: &Value,
        terms: Terms,
    ) -> Result<Reply, Refusal> {
        self.write(Method::PATCH, &format!("{}{}&force=true", resource.path(key), terms.query(resource)), APPLY, body)
            .await
    }

    /// The server tracks no fields of an object that has no managers, until something is applied to it.
    pub(crate) async fn start_tracking(&self, resource: &Resource, live: &Value) -> Result<Value, Refusal> {
        let metadata = json!({"name": live.name(), "uid": live.uid(), "resourceVersion": live.resource_version()});
        let nothing = json!({"apiVersion": live.api_version(), "kind": live.kind(), "metadata": metadata});
        let path = resource.path(&resource.key(live)) + &Terms::default().query(resource);
        Ok(self.write(Method::PATCH, &path, APPLY, &nothing).await?.body)
    }

    pub(crate) async fn try_merge(&self, resource: &Resource, key: &ObjectRef, patch: &Value) -> Result<(), Refusal> {
        self.write(Method::PATCH, &format!("{}?dryRun=All", resource.path(key)), MERGE, patch).await.map(drop)
    }

    pub(crate) async fn try_delete(&self, resource: &Resource, key: &ObjectRef) -> Result<(), Refusal> {
        // The server ignores the query of a deletion that has a body.
        let body = json!({"propagationPolicy": "Background", "dryRun": ["All"]});
        self.write(Method::DELETE, &format!("{}?dryRun=All", resource.path(key)), JSON, &body).await.map(drop)
    }

    pub(crate) async fn merge(&self, resource: &Resource, key: &ObjectRef, patch: &Value) -> Result<Value, Refusal> {
        self.merge_as(names::field_manager(&resource.group), resource, key, patch).await
    }

    pub(crate) async fn merge_as(
        &self,
        manager: &str,
        resource: &Resource,
        key: &ObjectRef,
        patch: &Value,
    ) -> Result<Value, Refusal> {
        let path = format!("{}?fieldManager={manager}", resource.path(key));
        Ok(self.write(Method::PATCH, &path, MERGE, patch).await?.body)
    }

    pub(crate) async fn create(&self, resource: &Resource, body: &Value) -> Result<Value, Refusal> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}", resource.collection(body.namespace()));
        Ok(self.write(Method::POST, &path, JSON, body).await?.body)
    }

    pub(crate) async fn replace(&self, resource: &Resource, body: &Value) -> Result<Value, Refusal> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}", resource.path(&resource.key(body)));
        Ok(self.write(Method::PUT, &path, JSON, body).await?.body)
    }

    /// Returns the object if finalizers or a grace period keep it for now.
    pub(crate) async fn delete(
        &self,
        resource: &Resource,
        key: &ObjectRef,
        preconditions: Value,
    ) -> Result<Option<Value>, Refusal> {
        let body = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        match self.write(Method::DELETE, &resource.path(key), JSON, &body).await {
            Ok(reply) => Ok(Some(reply.body).filter(Object::is_terminating)),
            Err(Refusal { code: 404, .. }) => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }
}

type RawReply = (http::response::Parts, Vec<u8>);
