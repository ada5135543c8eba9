//! The simulation's window is open for the first 600 seconds of every 1,800.

use davit_api::HeldBy;

use super::simulation::Event::*;
use super::simulation::{Event, Input, WORKLOAD, World};
use super::*;
use crate::{Failure, Reason};

const BAD: u8 = 2;
const RANDOM: u8 = 3;

/// Version 0 runs, the window has just closed, and no period will end within a test.
fn closed(events: &[Event]) -> World {
    let mut world = World::new();
    world.spec.sync_period = std::time::Duration::from_secs(100_000);
    then(&mut world, &[&[Window(true), Wait(600)], events].concat());
    world
}

fn then(world: &mut World, events: &[Event]) -> (u8, u8) {
    events.iter().for_each(|event| world.happen(*event));
    world.objects[WORKLOAD].map(|Input { version, values }| (version, values)).unwrap()
}

fn held(world: &World) -> Option<(HeldBy, i64)> {
    let plan = world.state().proposal?.plan;
    Some((plan.held_by?, plan.not_before?.unix_seconds() - 1_800_000_000))
}

#[test]
fn a_version_or_values_wait_for_the_window_and_the_app_stays_ready() {
    for (change, expected) in [(Version(1), (1, 0)), (Values(1), (0, 1))] {
        let mut world = closed(&[change, Kick, Crash(0), Wait(1)]);
        assert_eq!((held(&world), world.ending.clone()), (Some((HeldBy::Window, 1800)), Some(Ending::Deployed)));
        assert_eq!(then(&mut world, &[Wait(1198)]), (0, 0));
        assert_eq!((then(&mut world, &[Wait(1)]), held(&world)), (expected, None));
    }
}

#[test]
fn a_request_to_go_back_lets_no_new_objects_past() {
    let render = |input: &str, output: &str| davit_api::StoredRender {
        revision_digest: input.into(),
        digest: output.into(),
        ..Default::default()
    };
    let ways_back = vec![("old".into(), "b".into()), ("running".into(), "a".into())];
    let spec = Spec { ways_back, ..World::new().spec.clone() };
    let offers = [("old", "b"), ("running", "a"), ("old", "moved"), ("running", "b"), ("new", "b")];
    let passes = offers.map(|(input, output)| spec.is_rollback(&render(input, output)));
    assert_eq!(passes, [true, true, false, false, false]);

    // What runs already is rendered afresh, so a chart's lookups still count.
    let running = davit_api::StoredRender { applied: true, ..render("running", "a") };
    let restores = ["old", "running", "new"].map(|input| spec.goes_back_to(&render(input, "c"), Some(&running)));
    assert_eq!(restores, [true, false, false]);
}

#[test]
fn a_freeze_takes_the_window_away() {
    let mut world = closed(&[Version(1), Freeze(2000)]);
    assert_eq!(held(&world), Some((HeldBy::Freeze, 3600)));
    assert_eq!(then(&mut world, &[Wait(1300)]), (0, 0));
    assert_eq!(then(&mut world, &[Wait(1700)]), (1, 0));
}

#[test]
fn a_window_that_was_missed_gives_way_to_the_next() {
    let mut world = closed(&[Version(1)]);
    assert_eq!((then(&mut world, &[Wait(1800)]), held(&world)), ((0, 0), Some((HeldBy::Window, 3600))));
}

#[test]
fn what_was_shown_goes_out_though_it_is_random_or_its_source_is_down() {
    for is_down in [false, true] {
        let mut world = closed(&[Version(RANDOM), SourceDown(is_down)]);
        let shown = world.state().proposal.unwrap().render.digest;
        assert_eq!(then(&mut world, &[Wait(1200)]), (RANDOM, 0));
        assert_eq!(world.state().release.good().unwrap().digest, shown);
    }
}

#[test]
fn an_approval_sends_it_out_at_once_and_only_once() {
    let mut world = closed(&[Freeze(100), Version(1)]);
    assert_eq!(then(&mut world, &[Approve]), (1, 0));
    assert_eq!(then(&mut world, &[Version(0), Wait(1200), Wait(600), Version(1)]), (0, 0));
    assert_eq!(then(&mut world, &[Approve]), (1, 0));
}

#[test]
fn under_manual_approval_a_window_sends_nothing_out() {
    let mut world = closed(&[Manual(true), Version(1)]);
    assert_eq!(held(&world), Some((HeldBy::Window, 1800)));
    assert_eq!((then(&mut world, &[Wait(1200)]), held(&world)), ((0, 0), None));
    assert_eq!(then(&mut world, &[Wait(600), Approve]), (1, 0));
}

#[test]
fn a_first_install_is_not_held_even_at_its_second_try() {
    assert_eq!(then(&mut World::new(), &[Pause(true), Freeze(100), Version(BAD), Kick, Version(1)]), (1, 0));
}

#[test]
fn drift_is_repaired_meanwhile_even_after_the_renders_and_their_key_are_lost() {
    assert_eq!(then(&mut closed(&[Version(1)]), &[Drift(WORKLOAD)]), (0, 0));
    assert_eq!(then(&mut closed(&[]), &[LoseSecrets, Crash(0), Drift(WORKLOAD)]), (0, 0));
}

#[test]
fn a_way_back_is_not_held_and_a_way_on_is() {
    let mut world = closed(&[Version(BAD), Approve]);
    assert_eq!((world.objects[0].unwrap().version, world.ending.clone()), (0, Some(Ending::RolledBack)));
    assert_eq!((then(&mut world, &[Version(1)]), world.ending.clone()), ((0, 0), Some(Ending::RolledBack)));

    let mut world = closed(&[Rollback(false), Version(BAD), Approve, Version(1)]);
    assert!(held(&world).is_some() && matches!(world.ending, Some(Ending::Failed(_))));
    world.happen(Version(0));
    assert_eq!((world.objects[0].unwrap().version, world.ending), (0, Some(Ending::Deployed)));
}

#[test]
fn a_rollback_that_finds_nothing_to_go_back_to_does_not_make_a_first_install() {
    let mut world = closed(&[Rollback(false), Version(BAD), Approve, LoseSecrets, Rollback(true), Wait(100)]);
    assert!(world.state().release.good().is_none());
    assert_eq!(then(&mut world, &[Version(1)]), (0, 0));
}

#[test]
fn a_run_that_began_in_the_window_is_tried_again_after_it() {
    let mut world = closed(&[Wait(1799), Rollback(false), Version(BAD), Wait(5)]);
    let tries = world.attempts.len();
    world.happen(Wait(60));
    assert_eq!((world.attempts.len(), held(&world)), (tries + 1, None));
}

#[test]
fn a_calendar_that_cannot_be_read_lets_nothing_out() {
    let mut world = closed(&[Wait(1200)]);
    world.spec.calendar = Err(Failure::invalid_spec("a bad schedule"));
    assert_eq!(then(&mut world, &[Version(1), Drift(WORKLOAD)]), (0, 0));
    assert!(matches!(world.ending, Some(Ending::Failed(failure)) if failure.reason == Reason::InvalidSpec));
}
