//! Reads the API server's messages, for the causes that its status codes do not tell apart.

use crate::report::one_line;

#[derive(Clone, Copy)]
pub(crate) enum Complaint {
    /// A webhook could not be called, which has the status code of any internal error.
    WebhookDown,
    /// A webhook or an admission policy said no.
    Denied,
    /// A webhook with side effects does not take dry runs.
    NoDryRun,
    /// A test in a JSON patch failed. The server gives no reason for that.
    PatchRejected,
    Immutable,
    /// The caller lacks the right, which has the status code of a quota or a policy that says no.
    NoRight,
    /// Admission has yet to learn of a Namespace or an account.
    NotFound,
    OverQuota,
    /// Another object has the port, the address or the mark as default.
    Allocated,
    /// The words that webhooks use for something that another object has.
    Taken,
}

impl Complaint {
    pub(crate) fn is_in(self, message: &str) -> bool {
        let has = |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        match self {
            Self::WebhookDown => has(message, &["failed calling webhook", "conversion webhook for"]),
            Self::Denied => has(message, &["denied the request", "denied request"]),
            Self::NoDryRun => message.contains("does not support dry run"),
            Self::PatchRejected => message.starts_with("the server rejected our request"),
            Self::Immutable => has(message, &["immutable", "updates to"]),
            Self::NoRight => has(message, &["is forbidden: User ", "attempting to grant RBAC permissions"]),
            Self::NotFound => message.contains("not found"),
            Self::OverQuota => message.contains("exceeded quota"),
            Self::Allocated => has(message, &["already allocated", "already marked"]),
            Self::Taken => {
                has(&message.to_lowercase(), &["already", "conflict", "duplicate", "in use", "taken", "unique"])
            }
        }
    }
}

/// Whether this refusal is of a kind that deleting another object can lift.
pub(crate) fn may_be_contention(message: &str) -> bool {
    [Complaint::Denied, Complaint::OverQuota, Complaint::Allocated].iter().any(|complaint| complaint.is_in(message))
}

/// The numbers in `requested: services=1, used: services=2, limited: services=2`, in that order.
pub(crate) fn quota_amounts(message: &str) -> [Option<Vec<u64>>; 3] {
    [" requested: ", " used: ", " limited: "].map(|label| {
        let list = message.split_once(label)?.1.split_whitespace().next()?;
        let number = |text: &str| text.replace('k', "000").parse().ok();
        list.trim_end_matches(',').split(',').map(|pair| number(pair.split_once('=')?.1)).collect()
    })
}

/// Whether a Service of this type counts towards the quota that the message names.
pub(crate) fn quota_counts(message: &str, service_type: &str) -> bool {
    match service_type {
        "LoadBalancer" => true,
        "NodePort" => !message.contains("services.loadbalancers"),
        _ => !message.contains("services.loadbalancers") && !message.contains("services.nodeports"),
    }
}

/// The server quotes the whole of a patched object that it cannot decode, and only then says why.
pub(crate) fn why_undecodable(message: &str) -> Option<&str> {
    let (_, quoted) = message.split_once("patch: Invalid value: \"")?;
    let mut escaped = false;
    let end = quoted.find(|c| {
        !std::mem::replace(&mut escaped, false) && {
            escaped = c == '\\';
            c == '"'
        }
    });
    Some(end.map_or("", |end| quoted[end + 1..].trim_start_matches([':', ' '])))
}

/// The fields that a refusal names.
pub(crate) struct NamedFields(String);

impl NamedFields {
    pub(crate) fn of(message: &str) -> Self {
        Self(without_brackets(message))
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.contains(&format!("{path}: "))
    }

    /// How many of the first parts of `path` it shares with one of them.
    pub(crate) fn nearness(&self, path: &str) -> usize {
        let path = without_brackets(path);
        let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
        ends.take_while(|end| self.0.contains(&path[..*end])).count()
    }
}

/// The server gives list items by index and we by key, so paths are compared without either.
fn without_brackets(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, inside)) = rest.split_once('[') {
        plain.push_str(before);
        // A bracket after a space opens the server's list of causes.
        let is_index = !before.ends_with(' ');
        rest = inside.split_once(']').filter(|_| is_index).map_or(inside, |(_, after)| after);
    }
    plain + rest
}

/// The server quotes a refused value in full, even a whole Pod template, and only then gives its reason.
pub(crate) fn abridge(message: &str) -> String {
    const LABEL: &str = "Invalid value: ";
    const HALF: usize = 700;
    let (mut short, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once(LABEL) {
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<serde::de::IgnoredAny>();
        let length = if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { 0 };
        short.extend([before, LABEL, if length > 120 { "..." } else { &after[..length] }]);
        rest = &after[length..];
    }
    let mut short = one_line(&(short + rest), usize::MAX);
    if short.len() > 2 * HALF + 8 {
        short.replace_range(short.floor_char_boundary(HALF)..short.floor_char_boundary(short.len() - HALF), " ... ");
    }
    short
}
