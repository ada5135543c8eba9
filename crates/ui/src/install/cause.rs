//! Says in plain words why something fails or waits, and what to do about it.

use davit_client::{Reason, Status};
use maud::{Markup, html};

use crate::parts::{self, Tone};

/// What has happened, and what to do.
fn words(reason: Reason) -> (&'static str, &'static str) {
    use Reason::*;
    match reason {
        PackageNotFound => {
            ("The package is not on offer here", "Check its name, and the repository that should provide it.")
        }
        NoMatchingVersion => {
            ("No version fits the constraints", "Widen the constraints, or publish a version that fits.")
        }
        NoUpgradePath => (
            "No upgrade leads to the version asked for",
            "Publish the version in between, or change the range or the step.",
        ),
        DowngradeRefused => ("The version asked for is a downgrade", "Roll back, which allows it this once."),
        InvalidSpec | InvalidOption => ("A setting is wrong", "Fix the field or option that is named."),
        InvalidPackage => {
            ("The package is malformed", "Its author has to fix what is named, or choose another version.")
        }
        InvalidConfig => ("The controller's configuration is invalid", "Fix what is named in it."),
        AppConflict => ("Another App has this name", "Rename one of them, or give the install the App's rules."),
        ServiceAccountNotFound => ("The account that deploys does not exist", "Create it, and a run starts at once."),
        Unauthorized | InvalidKubeconfig => {
            ("The credentials for the cluster do not work", "Fix the account, or the kubeconfig Secret.")
        }
        Forbidden => ("The account that deploys lacks a right", "Grant it what is listed."),
        FetchFailed => (
            "The source cannot be fetched",
            "Check its address, credentials and signature. It is tried again within a minute.",
        ),
        TemplateFailed => {
            ("The templates do not render", "Fix the values or the template that is named. Nothing was applied.")
        }
        ValuesInvalid => {
            ("The values break the package's schema", "Fix the values that are named. Nothing was applied.")
        }
        EmptyRender => ("The templates give no objects", "Fix the package or its values. Nothing was deleted."),
        InvalidManifest | InvalidDeployConfig => {
            ("The templates give a malformed object", "Fix the package or its values.")
        }
        UnknownKind => ("The cluster does not serve a kind", "Install its CRD, and a run starts by itself."),
        ObjectRefused => {
            ("The cluster refused an object", "Fix the package or its values, or the policy that refused it.")
        }
        ReplyTooLarge => ("The remote cluster sent too much", "Check the kubeconfig's server, or split the App."),
        WebhookFailed => ("An admission webhook does not answer", "Fix the webhook that is named."),
        ClusterChanged => (
            "It points at another cluster than its objects are in",
            "Point it back, or add the annotation that is named.",
        ),
        OwnershipConflict => {
            ("An object belongs to something else", "Remove it there, or use the option that is named.")
        }
        TooManyObjects => ("There are too many objects", "Split them into several Apps."),
        UnsafeCRDChange => {
            ("The change would lose custom objects", "It was not applied. The message says how to go on.")
        }
        HelmReleaseInUse => ("Helm is at work on the release", "Let Helm finish, or roll the release back with Helm."),
        HookFailed => ("A hook of the chart failed", "Its log says why."),
        TestFailed => ("A test of the chart failed", "Its log says why."),
        WaitTimedOut => ("An object did not become ready in time", "Its Events, and the logs of its Pods, say why."),
        ObjectFailed => ("An object has failed", "Its Events, and the logs of its Pods, say why."),
        Unhealthy => ("A workload is gone or not ready", "Undo the drift, or set driftPolicy to Repair."),
        DependencyNotReady => ("It waits for something that it needs", "It goes on once that is Ready."),
        DependencyMissing => ("Something that it needs is not installed", "Install that, and this goes on by itself."),
        DependencyForbidden => (
            "Its account may not see something that it needs",
            "Let the account get that install, or offer it to this namespace.",
        ),
        DependencyCycle => ("Its dependencies form a cycle", "Remove one of them."),
        HeldBack => ("Another install holds it back", "Upgrade the install that needs the present version."),
        AwaitingApproval => ("A change awaits approval", "It is not applied until someone approves it."),
        AwaitingWindow => ("A change waits for its window", "Wait, or approve it to send it out now."),
        RollingBack => ("It is being rolled back", "The last state that worked is being applied again."),
        RolledBack => (
            "It was rolled back",
            "The last state that worked is in force. Change the version or the values to try again.",
        ),
        RollbackFailed => ("The rollback failed too", "Fix the cause, or change the version or the values."),
        InvalidRepository => ("The repository has a bad file", "Fix the file that is named."),
        PackageConflict => ("Two repositories disagree about a package", "Make them agree, or remove it from one."),
        RenderLost | InvalidState => (
            "Its stored state was changed or deleted",
            "The next sync stores it again, unless the message asks for more.",
        ),
        ClusterUnavailable => ("The cluster does not answer", "It is tried again within a minute."),
        RequestRefused => ("The cluster refused the controller", "Check that davit's own manifests are applied."),
        Canceled => ("The run was canceled", "Resume it to start another."),
        DeleteFailed => ("It cannot be deleted", "Fix the cause. With noopDelete, it goes and leaves its objects."),
        ReconcileFailed => ("The last run failed", "It is tried again within a minute."),
        RolloutHalted => {
            ("A failure has halted the rollout", "It goes on if that target recovers, or with a new revision.")
        }
        TargetFailed => ("A target has failed", "Its own page has the cause."),
        InstallConflict => ("A target's install cannot be changed", "It is someone else's, paused or being deleted."),
        NoTargets => {
            ("No target matches", "Check the selectors, and the labels of the namespaces or kubeconfig Secrets.")
        }
        DeliveryFailed => ("A notification was not delivered", "Check the server that should take it."),
        InternalError => ("davit has a bug", "Report it, with the controller's log."),
    }
}

/// `error` is the failure in full, and `links` lead to more.
pub(crate) fn explain(has_failed: bool, reason: &str, (message, error): (&str, &str), links: Markup) -> Markup {
    let fallback = if has_failed { "It has failed" } else { "It is on its way" };
    let (title, advice) = Reason::named(reason).map_or((fallback, ""), words);
    let tone = match Reason::named(reason) {
        _ if has_failed => Tone::Bad,
        None | Some(Reason::DependencyNotReady) => Tone::Busy,
        Some(_) => Tone::Warn,
    };
    let text = if error.is_empty() { message } else { error };
    let (cause, rest) = text.split_once('\n').unwrap_or((text, ""));
    let body = html! {
        p.cause { (parts::in_order(&parts::sentence(cause))) }
        @if !rest.trim().is_empty() { (parts::code(rest.trim_matches('\n'))) }
        p.advice { (advice) " " (links) }
    };
    html! { #cause { (parts::notice(tone, title, body)) } }
}

pub(super) fn of(status: &Status, links: Markup) -> Markup {
    let has_failed = status.state == davit_client::InstallState::Failed;
    // A repository's files are read as templates are, though they are none.
    let is_bad_file = status.kind == "PackageRepository" && status.reason == Reason::TemplateFailed.as_str();
    let reason = if is_bad_file { Reason::InvalidRepository.as_str() } else { &status.reason };
    explain(has_failed, reason, (&status.message, &status.error), links)
}
