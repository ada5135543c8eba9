//! Notices in the form that each service takes. Text goes only into fields that a service reads no markup in.

use std::time::Duration;

use davit_api::{Notice, NoticeEvent, NoticeSubject, NotifierType, Timestamp};
use serde_json::{Value, json};

/// How often Alertmanager hears again of an alert that fires.
pub const ALERT_REFRESH: Duration = Duration::from_secs(60);
const ALERT_LASTS_SECONDS: i64 = 300;
/// Teams takes 28 KB, which it counts in UTF-16.
pub(super) const CHAT_BYTES: usize = 12_000;
/// Slack takes 50 blocks.
const CHAT_NOTICES: usize = 20;
const ALERTS_AT_ONCE: usize = 200;

/// The body of one request.
pub struct Message {
    pub content_type: &'static str,
    pub body: Vec<u8>,
    /// How many notices it holds.
    pub notices: usize,
}

/// The least time between two requests.
pub fn pace(format: NotifierType) -> Duration {
    Duration::from_secs(matches!(format, NotifierType::Slack | NotifierType::Teams).into())
}

/// An Alertmanager may be given by its host alone.
pub fn address(format: NotifierType, given: &str) -> String {
    let bare = given.trim_end_matches('/');
    let has_no_path = bare.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?']));
    if format == NotifierType::Alertmanager && has_no_path { format!("{bare}/api/v2/alerts") } else { given.to_owned() }
}

/// All of `notices`, in order, in as few requests as the service allows.
pub fn messages(format: NotifierType, mut notices: &[Notice], now: &Timestamp) -> impl Iterator<Item = Message> {
    std::iter::from_fn(move || {
        let first = notices.first()?;
        let chat = |block: fn(&Notice) -> Value| {
            let mut room = CHAT_BYTES;
            let fits = |block: &Value| room.checked_sub(block.to_string().len()).map(|left| room = left).is_some();
            let rest = notices.iter().take(CHAT_NOTICES).map(block).take_while(fits).skip(1);
            [block(first)].into_iter().chain(rest).collect::<Vec<_>>()
        };
        let (count, body) = match format {
            NotifierType::Webhook => (1, cloud_event(first)),
            NotifierType::Slack => slack(first, chat(slack_block)),
            NotifierType::Teams => teams(chat(teams_block)),
            NotifierType::Alertmanager => {
                let alerts: Vec<_> = notices.iter().take(ALERTS_AT_ONCE).map(|notice| alert(notice, now)).collect();
                (alerts.len(), alerts.into())
            }
        };
        notices = &notices[count..];
        let is_event = format == NotifierType::Webhook;
        let content_type = if is_event { "application/cloudevents+json; charset=utf-8" } else { "application/json" };
        Some(Message { content_type, body: body.to_string().into_bytes(), notices: count })
    })
}

fn name(event: NoticeEvent) -> String {
    json!(event).as_str().unwrap_or_default().to_owned()
}

fn title(Notice { subject: NoticeSubject { kind, namespace, name }, event, .. }: &Notice) -> String {
    let what = match event {
        NoticeEvent::Upgraded => "was upgraded",
        NoticeEvent::Failed => "failed",
        NoticeEvent::Recovered => "recovered",
        NoticeEvent::RolledBack => "was rolled back",
        NoticeEvent::AwaitingApproval => "awaits approval",
        NoticeEvent::Drift => "drifted",
        NoticeEvent::StageStarted => "started a stage",
        NoticeEvent::StageCompleted => "completed a stage",
        NoticeEvent::NewerVersion => "has a newer version",
        NoticeEvent::VersionWithdrawn => "runs a withdrawn version",
    };
    format!("{kind} {namespace}/{name} {what}")
}

fn is_warning(event: NoticeEvent) -> bool {
    matches!(event, NoticeEvent::Failed | NoticeEvent::RolledBack | NoticeEvent::Drift | NoticeEvent::VersionWithdrawn)
}

fn severity(event: NoticeEvent) -> &'static str {
    if is_warning(event) { "warning" } else { "info" }
}

fn cloud_event(notice: &Notice) -> Value {
    let Notice { id, event, subject: NoticeSubject { kind, namespace, name: resource }, time, .. } = notice;
    json!({
        "specversion": "1.0",
        "id": id,
        "type": format!("dev.davit.{}", name(*event).to_lowercase()),
        "source": format!("/namespaces/{namespace}/{}/{resource}", kind.to_lowercase()),
        "subject": resource,
        "time": time,
        "datacontenttype": "application/json",
        "data": {
            "event": event, "severity": severity(*event), "kind": kind, "namespace": namespace, "name": resource,
            "version": notice.version, "reason": notice.reason, "message": notice.message,
        },
    })
}

/// Slack reads `<...>` as a link or a mention, and decodes these three entities in any text.
fn slack_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn slack_block(notice: &Notice) -> Value {
    let text = slack_text(&format!("{}\n{}", title(notice), notice.message));
    json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}})
}

fn slack(first: &Notice, blocks: Vec<Value>) -> (usize, Value) {
    let more = if blocks.len() > 1 { format!(", and {} more", blocks.len() - 1) } else { String::new() };
    let text = slack_text(&(title(first) + &more));
    let body = json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks});
    (blocks.len(), body)
}

/// A TextBlock would be read as Markdown, and a TextRun is not.
fn teams_block(notice: &Notice) -> Value {
    let color = if is_warning(notice.event) { "Attention" } else { "Default" };
    let heading = json!({"type": "TextRun", "text": title(notice), "weight": "Bolder", "color": color});
    let text = json!({"type": "TextRun", "text": format!(" {}", notice.message)});
    json!({"type": "RichTextBlock", "inlines": [heading, text]})
}

fn teams(blocks: Vec<Value>) -> (usize, Value) {
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": blocks,
    });
    let card = json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
    (blocks.len(), json!({"type": "message", "attachments": [card]}))
}

/// Labels identify an alert, so they hold nothing that changes while it fires.
fn alert(notice: &Notice, now: &Timestamp) -> Value {
    let has_recovered = notice.event == NoticeEvent::Recovered;
    let event = if has_recovered { NoticeEvent::Failed } else { notice.event };
    let lasts = if notice.is_over || has_recovered { 0 } else { ALERT_LASTS_SECONDS };
    let end = jiff::Timestamp::from_second(now.unix_seconds() + lasts).ok().map(Timestamp::from);
    let NoticeSubject { kind, namespace, name: resource } = &notice.subject;
    json!({
        "labels": {
            "alertname": format!("Davit{}", name(event)), "severity": severity(event),
            "kind": kind, "namespace": namespace, "name": resource,
        },
        "annotations": {
            "summary": title(notice), "description": notice.message, "reason": notice.reason, "version": notice.version,
        },
        "startsAt": notice.time.as_ref().map(|time| time.min(now)),
        "endsAt": end,
    })
}
