//! When changes may go out: in a window, if there are any, and in no freeze.

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use davit_api::{App, Freeze, HeldBy, Upgrades, Window};
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use kube::ResourceExt;

use super::hold::Hold;
use crate::Failure;

/// On an install's App, when the content that it was given reaches its minimum age.
pub const NOT_BEFORE_ANNOTATION: &str = "davit.dev/not-before";

/// Times are whole seconds since 1970, as a status holds no finer ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calendar {
    windows: Vec<Recurring>,
    freezes: Vec<Frozen>,
}

#[derive(Clone, Debug, PartialEq)]
struct Recurring {
    schedule: Cron,
    zone: TimeZone,
    seconds: i64,
}

#[derive(Clone, Debug, PartialEq)]
struct Frozen {
    from: i64,
    until: i64,
    by: HeldBy,
    reason: String,
}

/// It quotes no value, as the controller's settings may come from a Secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{list}[{index}].{problem}")]
pub struct CalendarError {
    list: &'static str,
    index: usize,
    problem: Problem,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error("schedule is not a cron schedule of five fields, such as \"0 2 * * SAT\"")]
    Schedule,
    #[error("schedule names a day that never comes")]
    NeverOpens,
    #[error("duration must be 1s or more")]
    Duration,
    #[error("timeZone is not a time zone such as Europe/Berlin")]
    Zone,
    #[error("{0} is not an RFC 3339 time such as 2026-12-20T00:00:00Z")]
    Time(&'static str),
    #[error("until must be after its from")]
    Backwards,
}

impl Calendar {
    /// Windows of its own replace the controller's. Freezes add up.
    pub fn new(own: &Upgrades, defaults: &Upgrades) -> Result<Self, CalendarError> {
        let windows = if own.windows.is_empty() { &defaults.windows } else { &own.windows };
        let mut freezes = parse_each("freezes", &own.freezes, Frozen::parse)?;
        freezes.extend(parse_each("freezes", &defaults.freezes, Frozen::parse)?);
        Ok(Self { windows: parse_each("windows", windows, Recurring::parse)?, freezes })
    }

    /// The controller's defaults were checked when they were loaded.
    pub fn of_app(app: &App, defaults: &Upgrades) -> Result<Self, Failure> {
        let own = app.spec.change.upgrades.as_ref();
        if own.is_some_and(|own| own.minimum_age.is_some() || own.step.is_some()) {
            return Err(Failure::invalid_spec(
                "spec.upgrades.minimumAge and step choose among versions, so only a PackageInstall takes them",
            ));
        }
        let mut calendar = Self::new(own.unwrap_or(&Upgrades::default()), defaults)
            .map_err(|error| Failure::invalid_spec(format!("spec.upgrades.{error}")))?;
        if let Some(time) = app.annotations().get(NOT_BEFORE_ANNOTATION).filter(|time| !time.is_empty()) {
            let unreadable = |_| Failure::invalid_spec(format!("the annotation {NOT_BEFORE_ANNOTATION} is not a time"));
            let until = time.parse::<Timestamp>().map_err(unreadable)?.as_second();
            calendar.freezes.push(Frozen { from: i64::MIN, until, by: HeldBy::MinimumAge, reason: String::new() });
        }
        Ok(calendar)
    }

    pub fn is_always_open(&self) -> bool {
        self.windows.is_empty() && self.freezes.is_empty()
    }

    /// `None` if a change may go out at `now`.
    pub fn hold(&self, now: Timestamp) -> Option<Hold> {
        let opening = self.next_opening(now.as_second());
        if opening == Some(now.as_second()) {
            return None;
        }
        let freeze = self.freeze_at(now.as_second());
        Some(Hold {
            by: freeze.map_or(HeldBy::Window, |freeze| freeze.by),
            not_before: opening.and_then(|second| Timestamp::from_second(second).ok()),
            freeze_reason: freeze.map(|freeze| freeze.reason.clone()).unwrap_or_default(),
        })
    }

    /// Each round leaves a freeze behind, so there are no more rounds than freezes.
    fn next_opening(&self, mut moment: i64) -> Option<i64> {
        loop {
            if !self.windows.is_empty() {
                moment = self.windows.iter().filter_map(|window| window.next_open(moment)).min()?;
            }
            match self.freeze_at(moment) {
                Some(freeze) => moment = freeze.until,
                None => return Some(moment),
            }
        }
    }

    /// Of several, the one that lasts longest.
    fn freeze_at(&self, moment: i64) -> Option<&Frozen> {
        self.freezes.iter().filter(|it| (it.from..it.until).contains(&moment)).max_by_key(|it| it.until)
    }
}

fn parse_each<T, P>(
    list: &'static str,
    items: &[T],
    parse: fn(&T) -> Result<P, Problem>,
) -> Result<Vec<P>, CalendarError> {
    let parse = |(index, item)| parse(item).map_err(|problem| CalendarError { list, index, problem });
    items.iter().enumerate().map(parse).collect()
}

impl Recurring {
    fn parse(window: &Window) -> Result<Self, Problem> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).build();
        let schedule = parser.parse(&window.schedule).map_err(|_| Problem::Schedule)?;
        let zone = match window.time_zone.as_str() {
            "" => TimeZone::UTC,
            name => TimeZoneDatabase::bundled().get(name).ok().filter(|it| !it.is_unknown()).ok_or(Problem::Zone)?,
        };
        let seconds = window.duration.as_ref().and_then(|it| i64::try_from(it.get().as_secs()).ok());
        let parsed = Self { schedule, zone, seconds: seconds.filter(|it| *it > 0).ok_or(Problem::Duration)? };
        parsed.start_after(0).ok_or(Problem::NeverOpens)?;
        Ok(parsed)
    }

    fn start_after(&self, moment: i64) -> Option<i64> {
        let moment = Timestamp::from_second(moment).ok()?.to_zoned(self.zone.clone());
        Some(self.schedule.find_next_occurrence(&moment, false).ok()?.timestamp().as_second())
    }

    /// The first moment from `moment` on at which it is open. It is open then if it opened less than its duration ago.
    fn next_open(&self, moment: i64) -> Option<i64> {
        Some(self.start_after(moment.saturating_sub(self.seconds))?.max(moment))
    }
}

impl Frozen {
    fn parse(freeze: &Freeze) -> Result<Self, Problem> {
        let parse = |field, text: &str| match text.parse::<Timestamp>() {
            // The usual way to write "for ever" is a day beyond the last time that jiff holds.
            Err(_) if text.starts_with("9999-12-3") => Ok(Timestamp::MAX),
            parsed => parsed.map_err(|_| Problem::Time(field)),
        };
        let (from, until) = (parse("from", &freeze.from)?, parse("until", &freeze.until)?);
        if until <= from {
            return Err(Problem::Backwards);
        }
        let until = until.as_second() + i64::from(until.subsec_nanosecond() > 0);
        Ok(Self { from: from.as_second(), until, by: HeldBy::Freeze, reason: freeze.reason.clone() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn calendar(own: Value, defaults: Value) -> Result<Calendar, CalendarError> {
        Calendar::new(&serde_json::from_value(own).unwrap(), &serde_json::from_value(defaults).unwrap())
    }

    fn window(schedule: &str, duration: &str, zone: &str) -> Value {
        json!({"windows": [{"schedule": schedule, "duration": duration, "timeZone": zone}]})
    }

    fn at(calendar: &Calendar, now: &str) -> String {
        calendar.hold(now.parse().unwrap()).map_or("open".into(), |hold| {
            let until = hold.not_before.map_or("never".into(), |time| time.to_string());
            format!("{:?} {until} {}", hold.by, hold.freeze_reason).trim_end().into()
        })
    }

    #[test]
    fn a_window_is_open_from_its_start_for_its_duration() {
        let saturday = calendar(window("0 2 * * SAT", "4h", "Europe/Berlin"), json!({})).unwrap();
        assert_eq!(at(&saturday, "2027-01-02T00:59:59.999Z"), "Window 2027-01-02T01:00:00Z");
        assert_eq!(at(&saturday, "2027-01-02T01:00:00Z"), "open");
        assert_eq!(at(&saturday, "2027-01-02T04:59:59.999Z"), "open");
        assert_eq!(at(&saturday, "2027-01-02T05:00:00Z"), "Window 2027-01-09T01:00:00Z");
        assert_eq!(at(&saturday, "2027-07-01T00:00:00Z"), "Window 2027-07-03T00:00:00Z");
        assert_eq!(at(&Calendar::default(), "2027-01-01T00:00:00Z"), "open");
    }

    #[test]
    fn a_start_that_the_clocks_skip_opens_as_they_jump() {
        let night = calendar(window("30 2 * * SUN", "1h", "Europe/Berlin"), json!({})).unwrap();
        assert_eq!(at(&night, "2027-03-27T12:00:00Z"), "Window 2027-03-28T01:00:00Z");
        assert_eq!(at(&night, "2027-03-28T01:00:00Z"), "open");
        assert_eq!(at(&night, "2027-03-28T01:59:59Z"), "open");
        assert_eq!(at(&night, "2027-03-28T02:00:00Z"), "Window 2027-04-04T00:30:00Z");
    }

    #[test]
    fn a_start_that_the_clocks_repeat_opens_once_and_lasts_its_real_duration() {
        let night = calendar(window("30 2 * * SUN", "20m", "Europe/Berlin"), json!({})).unwrap();
        assert_eq!(at(&night, "2027-10-30T12:00:00Z"), "Window 2027-10-31T00:30:00Z");
        assert_eq!(at(&night, "2027-10-31T00:49:59Z"), "open");
        for now in ["2027-10-31T00:50:00Z", "2027-10-31T01:20:00Z", "2027-10-31T01:35:00Z"] {
            assert_eq!(at(&night, now), "Window 2027-11-07T01:30:00Z", "{now}");
        }
        let long = calendar(window("0 1 * * SUN", "3h", "Europe/Berlin"), json!({})).unwrap();
        assert_eq!(at(&long, "2027-10-31T01:59:59Z"), "open");
        assert_eq!(at(&long, "2027-10-31T02:00:00Z"), "Window 2027-11-07T00:00:00Z");
    }

    #[test]
    fn a_freeze_beats_a_window_and_the_controllers_add_to_its_own() {
        let mut own = window("0 2 * * *", "4h", "");
        own["freezes"] = json!([{"from": "2027-01-02T03:00:00Z", "until": "2027-01-04T00:00:00Z", "reason": "sale"}]);
        let cluster = json!({"freezes": [{"from": "2027-01-04T02:00:00+01:00", "until": "2027-01-04T03:30:00.5Z"}]});
        let both = calendar(own, cluster).unwrap();
        assert_eq!(at(&both, "2027-01-02T02:59:59Z"), "open");
        assert_eq!(at(&both, "2027-01-02T03:00:00Z"), "Freeze 2027-01-04T03:30:01Z sale");
        assert_eq!(at(&both, "2027-01-04T00:30:00Z"), "Window 2027-01-04T03:30:01Z");
        assert_eq!(at(&both, "2027-01-04T03:30:01Z"), "open");
    }

    #[test]
    fn windows_of_its_own_replace_the_controllers() {
        let (own, cluster) = (window("0 9 * * *", "1h", ""), window("0 2 * * *", "1h", ""));
        let opening = |own| at(&calendar(own, cluster.clone()).unwrap(), "2027-01-01T00:00:00Z");
        assert_eq!(opening(own), "Window 2027-01-01T09:00:00Z");
        assert_eq!(opening(json!({"windows": []})), "Window 2027-01-01T02:00:00Z");
    }

    #[test]
    fn a_freeze_for_ever_has_no_opening() {
        for mut own in [json!({}), window("0 2 * * *", "1h", "")] {
            own["freezes"] = json!([{"from": "2027-01-01T00:00:00Z", "until": "9999-12-31T23:59:59Z"}]);
            assert_eq!(at(&calendar(own, json!({})).unwrap(), "2027-06-01T02:00:00Z"), "Freeze never");
        }
    }

    #[test]
    fn what_cannot_be_read_is_refused() {
        let problem = |own| calendar(own, json!({})).unwrap_err().problem;
        for schedule in ["", "nightly", "@reboot", "0 2 * *", "0 0 2 * * SAT", "61 2 * * *", "*/0 * * * *", "é * * * *"]
        {
            assert_eq!(problem(window(schedule, "1h", "")), Problem::Schedule, "{schedule}");
        }
        assert_eq!(problem(window("0 0 30 2 *", "1h", "")), Problem::NeverOpens);
        for zone in ["Europe/Atlantis", "Local", "Etc/Unknown", "+01:00", "../UTC"] {
            assert_eq!(problem(window("@daily", "1h", zone)), Problem::Zone, "{zone}");
        }
        assert_eq!(problem(window("@daily", "500ms", "")), Problem::Duration);
        let freeze = |from, until| json!({"freezes": [{"from": from, "until": until}]});
        assert_eq!(problem(freeze("2027-01-01", "2027-01-02T00:00:00Z")), Problem::Time("from"));
        assert_eq!(problem(freeze("2027-01-01T00:00:00Z", "2027-01-02T00:00:00")), Problem::Time("until"));
        assert_eq!(problem(freeze("2027-01-02T00:00:00Z", "2027-01-01T00:00:00Z")), Problem::Backwards);
        let age = serde_json::from_value(json!({"metadata": {}, "spec": {"upgrades": {"minimumAge": "1h"}}})).unwrap();
        assert!(Calendar::of_app(&age, &Upgrades::default()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Against a walk through the hours.
        #[test]
        fn the_opening_is_the_first_hour_in_a_window_and_in_no_freeze(
            windows in prop::collection::vec((0..24_i64, 1..30_i64), 0..3),
            freezes in prop::collection::vec((0..100_i64, 1..40_i64), 0..5),
            now in 0..100_i64,
        ) {
            let time = |hour: i64| Timestamp::from_second((20_000 * 24 + hour) * 3600).unwrap();
            let window = |(start, hours): &(i64, i64)| {
                json!({"schedule": format!("0 {start} * * *"), "duration": format!("{hours}h")})
            };
            let freeze = |(from, hours): &(i64, i64)| {
                json!({"from": time(*from).to_string(), "until": time(from + hours).to_string()})
            };
            let own = json!({
                "windows": Vec::from_iter(windows.iter().map(window)),
                "freezes": Vec::from_iter(freezes.iter().map(freeze)),
            });
            let is_open = |hour: &i64| {
                (windows.is_empty() || windows.iter().any(|(start, hours)| (hour - start).rem_euclid(24) < *hours))
                    && !freezes.iter().any(|(from, hours)| (*from..from + hours).contains(hour))
            };
            let expected = (now..1000).find(is_open).filter(|hour| *hour != now).map(|hour| Some(time(hour)));
            prop_assert_eq!(calendar(own, json!({})).unwrap().hold(time(now)).map(|hold| hold.not_before), expected);
        }

        #[test]
        fn no_schedule_panics(schedule in "(([0-9*/,LW#?+-]|SUN|FEB){1,4} ){5}") {
            if let Ok(calendar) = calendar(window(&schedule, "1h", "Australia/Lord_Howe"), json!({})) {
                let now = Timestamp::from_second(1_800_000_000).unwrap();
                prop_assert!(calendar.hold(now).is_none_or(|hold| hold.not_before.is_some_and(|time| time > now)));
            }
        }
    }
}
