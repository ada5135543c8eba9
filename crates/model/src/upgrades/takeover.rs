//! Which rules an App would lose to an install that takes it over.

use davit_api::{Approval, ChangePolicy};

/// The first field of the App's spec that the install does not keep. The controller may approve, so it would otherwise
/// loosen, for whoever made the install, what the approval policy guards.
pub fn rule_lost(app: &ChangePolicy, install: &ChangePolicy) -> Option<&'static str> {
    let (before, after) = (app.upgrades.clone().unwrap_or_default(), install.upgrades.clone().unwrap_or_default());
    let keeps_windows = !after.windows.is_empty() && after.windows.iter().all(|it| before.windows.contains(it));
    if app.approval == Some(Approval::Manual) && install.approval != app.approval {
        Some("approval")
    } else if !before.windows.is_empty() && !keeps_windows {
        Some("upgrades.windows")
    } else if !before.freezes.iter().all(|it| after.freezes.contains(it)) {
        Some("upgrades.freezes")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn lost(app: &Value, install: &Value) -> Option<&'static str> {
        rule_lost(&serde_json::from_value(app.clone()).unwrap(), &serde_json::from_value(install.clone()).unwrap())
    }

    #[test]
    fn an_install_takes_over_only_an_app_whose_rules_it_keeps() {
        let windows = |schedule: &str| json!({"upgrades": {"windows": [{"schedule": schedule, "duration": "1h"}]}});
        let freeze = json!({"from": "2040-01-01T00:00:00Z", "until": "2041-01-01T00:00:00Z"});
        let none = json!({});
        for (rules, field) in [
            (json!({"approval": "Manual"}), "approval"),
            (windows("@daily"), "upgrades.windows"),
            (json!({"upgrades": {"freezes": [freeze]}}), "upgrades.freezes"),
        ] {
            assert_eq!([lost(&rules, &none), lost(&rules, &rules), lost(&none, &rules)], [Some(field), None, None]);
        }
        assert_eq!(lost(&windows("@daily"), &windows("@hourly")), Some("upgrades.windows"));
    }
}
