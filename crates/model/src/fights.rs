//! Notices when another controller keeps undoing a repair, and backs off from it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::conditions::Drifted;

/// Repairs of one object in quick succession that are still made at once. A person rarely tries more often.
const FREE_REPAIRS: u32 = 8;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A repair that holds this long ends the fight.
pub const TRUCE: Duration = Duration::from_secs(15);

/// By object.
#[derive(Default)]
pub struct Fights(HashMap<String, Fight>);

struct Fight {
    repairs: u32,
    last_repair: Instant,
    /// Whether the object has drifted again since.
    undone: bool,
    /// What drifted, and who did it.
    account: String,
}

impl Fight {
    fn next_repair(&self) -> Instant {
        let over = self.repairs.checked_sub(FREE_REPAIRS);
        self.last_repair
            + over.map_or(Duration::ZERO, |over| Duration::from_secs(2u64.saturating_pow(over)).min(LONGEST_BACKOFF))
    }
}

impl Fights {
    /// Takes all current drift, as object and description. Returns when the first of it may be repaired.
    pub fn observe(&mut self, drift: &[(String, String)], now: Instant) -> Option<Instant> {
        let drifted: HashMap<_, _> = drift.iter().map(|(object, account)| (object, account)).collect();
        self.0.retain(|object, fight| {
            let goes_on = now < fight.last_repair + TRUCE || (fight.undone && drifted.contains_key(object));
            fight.undone = drifted.get(object).map(|account| fight.account.clone_from(account)).is_some();
            goes_on
        });
        drifted.keys().map(|object| self.0.get(*object).map_or(now, Fight::next_repair)).min()
    }

    /// Returns whether this repair is worth telling of: those in a fight are told once, by [`Self::contested`].
    pub fn repaired(&mut self, object: String, account: String, now: Instant) -> bool {
        let earlier = self.0.get(&object).filter(|fight| fight.undone || now < fight.last_repair + TRUCE);
        let repairs = earlier.map_or(0, |fight| fight.repairs).saturating_add(1);
        self.0.insert(object, Fight { repairs, last_repair: now, undone: false, account });
        repairs <= FREE_REPAIRS
    }

    pub fn contested(&self, now: Instant) -> Option<Drifted> {
        let lasting = |fight: &&Fight| fight.repairs + u32::from(fight.undone) > FREE_REPAIRS;
        let current = |fight: &&Fight| fight.undone || now < fight.last_repair + TRUCE;
        let account = self.0.values().filter(lasting).filter(current).map(|fight| &fight.account).min()?;
        let message = format!(
            "Another writer keeps undoing the repair, so davit is backing off: {account}. \
             Stop that writer, or leave the field out of the manifests"
        );
        Some(Drifted { reason: "Contested".to_owned(), message })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drift(object: &str) -> Vec<(String, String)> {
        vec![(object.to_owned(), format!("{object} changed by rival"))]
    }

    /// Returns how long each repair was held back.
    fn fight(fights: &mut Fights, now: &mut Instant, rounds: usize, pause: Duration) -> Vec<u64> {
        let round = |_| {
            *now += pause;
            let due = fights.observe(&drift("a"), *now).unwrap().max(*now);
            let waited = (due - *now).as_secs();
            *now = due;
            assert!(fights.observe(&drift("a"), *now).unwrap() <= *now);
            fights.repaired("a".into(), "a changed by rival".into(), *now);
            waited
        };
        (0..rounds).map(round).collect()
    }

    #[test]
    fn a_fight_backs_off_and_ends_with_a_truce() {
        let (mut fights, mut now) = (Fights::default(), Instant::now());
        let waits = fight(&mut fights, &mut now, 19, Duration::ZERO);
        assert_eq!(waits, [0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert!(fights.contested(now).unwrap().message.contains("a changed by rival"));
        assert_eq!(fights.observe(&drift("b"), now), Some(now), "another object is repaired at once");
        now += TRUCE;
        assert_eq!((fights.observe(&[], now), fights.contested(now)), (None, None));
        assert_eq!(fight(&mut fights, &mut now, 1, Duration::ZERO), [0]);
    }

    #[test]
    fn occasional_edits_are_no_fight() {
        let (mut fights, mut now) = (Fights::default(), Instant::now());
        assert_eq!(fight(&mut fights, &mut now, 30, TRUCE), [0; 30]);
        assert_eq!(fights.contested(now), None);
    }
}
