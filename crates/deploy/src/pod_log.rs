//! The end of a Pod's log with no secret value in it, for a status or for a reader.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::{Api, Resource, escape};
use crate::object::Object;
use crate::redact::Redactor;
use crate::report::one_line;
use crate::{ObjectRef, names};

const LINES: usize = 20;
const LINE_BYTES: usize = 300;
const READ_BYTES: usize = 64 << 10;
const MOST_SECRETS: usize = 50;
const READERS_LINES: usize = 500;
const READERS_BYTES: usize = 1 << 20;

pub struct PodLog {
    /// All of the Pod's, in the order in which they start.
    pub containers: Vec<String>,
    /// The one that the log is of.
    pub container: String,
    /// How often that has been restarted.
    pub restarts: i64,
    /// The last lines, or why they are not shown.
    pub text: Result<String, String>,
}

/// With `previous`, the log is that of the container before its last restart. `secrets` gives those that the Pod sees.
pub(crate) async fn read(
    api: &Api,
    pod: &Value,
    wanted: &str,
    previous: bool,
    redactor: &Redactor,
    secrets: impl Future<Output = Option<Vec<Value>>>,
) -> PodLog {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    let all = spec["initContainers"].items().iter().chain(spec["containers"].items());
    let containers: Vec<_> = all.map(|it| it["name"].text().to_owned()).collect();
    let usual = culprit(pod).unwrap_or(&spec["containers"][0])["name"].text();
    let container = if containers.iter().any(|it| it == wanted) { wanted } else { usual }.to_owned();
    let mut states = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let restarts = states.find(|it| it["name"] == container).and_then(|it| it["restartCount"].as_i64()).unwrap_or(0);
    let resource = Resource::well_known(names::POD);
    let url = format!(
        "{}/log?tailLines={READERS_LINES}&limitBytes={READERS_BYTES}&previous={previous}&container={}",
        resource.path(&resource.key(pod)),
        escape(&container)
    );
    let text = match (api.get_text(&url).await, secrets.await) {
        (Err(refusal), _) => Err(one_line(&redactor.clean(&refusal.message), LINE_BYTES)),
        (Ok(_), None) => Err("it may quote a Secret that you cannot read, and so cannot be masked".to_owned()),
        (Ok(mut log), Some(secrets)) => {
            // Half of a secret value would not be found.
            if log.len() >= READERS_BYTES {
                log.truncate(log.rfind('\n').unwrap_or(0));
            }
            Ok(redactor.also_hiding(&secrets).clean(&log))
        }
    };
    PodLog { containers, container, restarts, text }
}

/// A heading and the last lines of the container that failed, or else of one that runs. `None` if none has started.
pub(crate) async fn end_of(api: &Api, pod: &Value, redactor: &Redactor) -> Option<String> {
    let container = culprit(pod)?;
    let (name, resource) = (container["name"].text(), Resource::well_known(names::POD));
    let subject = format!("log of Pod {}, container {name}", pod.name());
    let is_restarting = container["state"]["waiting"].is_object();
    let query =
        format!("tailLines={LINES}&limitBytes={READ_BYTES}&previous={is_restarting}&container={}", escape(name));
    let log = match api.get_text(&format!("{}/log?{query}", resource.path(&resource.key(pod)))).await {
        Ok(log) if !log.trim().is_empty() => log,
        // The kubelet keeps what a container wrote to its termination log.
        _ if !ending(container)["message"].text().is_empty() => ending(container)["message"].text().to_owned(),
        Ok(_) => return Some(format!("The {subject} is empty.")),
        Err(refusal) => {
            let why = one_line(&redactor.clean(&refusal.message), LINE_BYTES);
            return Some(format!("The {subject} cannot be read: {why}"));
        }
    };
    let Some(secrets) = secrets_of(api, pod).await else {
        return Some(format!("The {subject} is not shown, as it may quote a Secret that the account cannot read."));
    };
    let log = redactor.also_hiding(&secrets).clean(&log);
    let lines: Vec<_> = log.trim_end().lines().collect();
    let last = lines[lines.len().saturating_sub(LINES)..].iter();
    let last: String = last.map(|line| format!("\n  {}", one_line(line, LINE_BYTES))).collect();
    Some(format!("The end of the {subject}:{last}"))
}

/// How the container last ended. Null if it never has.
fn ending(container: &Value) -> &Value {
    let now = &container["state"]["terminated"];
    if now.is_object() { now } else { &container["lastState"]["terminated"] }
}

fn culprit(pod: &Value) -> Option<&Value> {
    let status = &pod["status"];
    let all = || status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let has_failed = |container: &&Value| ending(container)["exitCode"].as_i64().is_some_and(|code| code != 0);
    let running = || all().filter(|container| container["state"]["running"].is_object());
    let unready = || running().find(|container| container["ready"] != true);
    let ended = || all().rfind(|container| ending(container).is_object());
    all().find(has_failed).or_else(unready).or_else(|| running().next()).or_else(ended)
}

/// A render knows nothing of a Secret that it only names. `None` if one cannot be read.
pub(crate) async fn secrets_of(api: &Api, pod: &Value) -> Option<Vec<Value>> {
    let (named, mut secrets) = (secret_names(&pod["spec"]), Vec::new());
    if named.len() > MOST_SECRETS {
        return None;
    }
    for name in named {
        let key = ObjectRef::new(names::SECRET.0, names::SECRET.1, pod.namespace(), name);
        secrets.extend(api.get(&Resource::well_known(names::SECRET), &key).await.ok()?);
    }
    Some(secrets)
}

/// Those that a container can see, in its environment or in a volume.
pub(crate) fn secret_names(spec: &Value) -> BTreeSet<&str> {
    let mut names = Vec::new();
    for container in spec["initContainers"].items().iter().chain(spec["containers"].items()) {
        names.extend(container["env"].items().iter().map(|it| &it["valueFrom"]["secretKeyRef"]["name"]));
        names.extend(container["envFrom"].items().iter().map(|it| &it["secretRef"]["name"]));
    }
    for volume in spec["volumes"].items() {
        names.push(&volume["secret"]["secretName"]);
        names.extend(volume["projected"]["sources"].items().iter().map(|source| &source["secret"]["name"]));
    }
    names.into_iter().filter_map(Value::as_str).filter(|name| !name.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_container_that_failed_is_chosen_and_one_that_never_started_is_not() {
        let ended = |name, code: i64| json!({"name": name, "state": {"terminated": {"exitCode": code}}});
        let waiting = json!({"name": "waiting", "state": {"waiting": {"reason": "ErrImagePull"}}});
        let looping = json!({"name": "loop", "state": {"waiting": {}}, "lastState": {"terminated": {"exitCode": 1}}});
        let running = json!({"name": "sidecar", "state": {"running": {}}});
        let chosen = |init: Value, main: Value| {
            let pod = json!({"status": {"initContainerStatuses": init, "containerStatuses": main}});
            culprit(&pod).map(|container| container["name"].text().to_owned()).unwrap_or_default()
        };
        assert_eq!(chosen(json!([ended("init", 0)]), json!([running, ended("main", 2)])), "main");
        assert_eq!(chosen(json!([ended("init", 1)]), json!([waiting])), "init");
        assert_eq!(chosen(json!([]), json!([running, looping])), "loop");
        assert_eq!(chosen(json!([]), json!([waiting])), "");
    }

    #[test]
    fn every_way_to_see_a_secret_counts() {
        let spec = json!({
            "initContainers": [{"envFrom": [{"secretRef": {"name": "a"}}, {"configMapRef": {"name": "x"}}]}],
            "containers": [{"env": [{"value": "y"}, {"valueFrom": {"secretKeyRef": {"name": "b"}}}]}],
            "volumes": [{"secret": {"secretName": "c"}}, {"projected": {"sources": [{"secret": {"name": "d"}}]}}],
            "imagePullSecrets": [{"name": "z"}],
        });
        assert_eq!(Vec::from_iter(secret_names(&spec)), ["a", "b", "c", "d"]);
    }
}
