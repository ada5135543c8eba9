use davit_api::{AppStatus, Approval, DriftPolicy, HookEvent, OnFailure, Rollback};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::simulation::Event::*;
use super::simulation::{Event, HOOK, Input, WORKLOAD, World};
use super::*;
use crate::Reason;

const BAD: u8 = 2;

fn after_events(events: &[Event]) -> World {
    let mut world = World::new();
    [&[Wait(0)], events].concat().into_iter().for_each(|event| world.happen(event));
    world
}

fn input(version: u8, values: u8) -> Option<Input> {
    Some(Input { version, values })
}

fn versions_tried(world: &World) -> Vec<u8> {
    world.attempts.iter().map(|input| input.version).collect()
}

#[test]
fn a_repair_takes_a_failed_upgrade_no_further_than_it_got() {
    let world = after_events(&[Rollback(false), Version(BAD), Drift(0), Drift(WORKLOAD)]);
    assert_eq!(world.objects, [input(BAD, 0), input(BAD, 0), input(0, 0)]);
    assert!(matches!(world.state().release, Release::Failed(_)) && world.objects[HOOK] == input(BAD, 0));
}

#[test]
fn values_that_change_after_a_rollback_go_to_the_version_that_runs() {
    let mut world = after_events(&[Version(BAD), Values(1), Values(2), Wait(700)]);
    assert_eq!((world.objects, versions_tried(&world)), ([input(0, 2); 3], vec![0, BAD, 0, 0]));
    assert!(!describe_rollback(&world.state().release).unwrap().message.contains("values"));

    world.happen(Values(5));
    let said = describe_rollback(&world.state().release).unwrap().message;
    assert!(said.contains("earlier values") && said.contains("failed too: the hook failed"), "{said}");
    world.calm_down();
    assert_eq!((world.objects, versions_tried(&world).len()), ([input(0, 2); 3], 5));
}

#[test]
fn under_manual_approval_those_values_wait_for_it() {
    let mut world = after_events(&[Version(BAD), Manual(true), Values(1), Wait(700)]);
    assert_eq!(world.objects, [input(0, 0); 3]);
    world.happen(Approve);
    assert_eq!((world.objects, world.ending), ([input(0, 1); 3], Some(Ending::RolledBack)));
}

#[test]
fn reported_drift_that_leaves_a_workload_unready_is_not_a_success() {
    let world = after_events(&[Report(true), Drift(WORKLOAD), Wait(700)]);
    assert!(matches!(world.ending, Some(Ending::Waiting(waiting)) if waiting.reason == Reason::Unhealthy));
    assert_eq!(world.objects[WORKLOAD], None);
}

#[test]
fn a_status_that_cannot_be_written_backs_off() {
    let world = after_events(&[Outage(200), Version(1), Wait(2), Wait(2), Wait(2), Wait(2), Wait(2), Wait(2)]);
    assert_eq!(world.observed.failures, 3);
}

#[test]
fn a_rolled_back_app_makes_its_lost_render_again_with_or_without_its_key() {
    for restart in [Wait(0), Crash(0)] {
        let world = after_events(&[Version(BAD), LoseSecrets, restart, Drift(WORKLOAD), Wait(700)]);
        assert_eq!((world.objects, versions_tried(&world)), ([input(0, 0); 3], vec![0, BAD]));
        assert_eq!(world.ending, Some(Ending::RolledBack));
    }
}

#[test]
fn a_kick_or_another_version_ends_a_rejection_and_a_pin_ends_the_rollback() {
    let world = after_events(&[Version(BAD), Wait(700), Kick, Version(6), Version(0)]);
    assert_eq!(versions_tried(&world), [0, BAD, BAD, 6]);
    assert!(matches!(world.state().release, Release::Deployed { .. }));
}

#[test]
fn an_approval_covers_one_step() {
    let mut world = after_events(&[Manual(true), Version(1)]);
    let first = world.state().proposal.unwrap().plan.digest;
    [Approve, Version(0), Approve, Version(4), Approve, Version(1)].into_iter().for_each(|event| world.happen(event));
    assert_ne!(world.state().proposal.unwrap().plan.digest, first);
    assert_eq!(world.objects, [input(4, 0); 3]);
}

#[test]
fn a_random_render_of_the_same_input_is_no_change() {
    let world = after_events(&[Version(3), Wait(700), Crash(0), Wait(700), Kick]);
    assert_eq!(versions_tried(&world), [0, 3]);
}

#[test]
fn a_rollback_whose_render_release_0_1_0_dropped_reads_as_lost() {
    let rollback = Some(Rollback { restored_version: "1".into(), completed: true, ..Rollback::default() });
    let state = AppState::read(&AppStatus { rollback, ..AppStatus::default() });
    assert!(matches!(state.release, Release::RolledBack { current, .. } if !current.is_stored()));
}

/// The version and event of each first hook that was started.
fn events_run(world: &World) -> Vec<(u8, HookEvent)> {
    world.hooks.started.iter().filter(|(.., index)| *index == 0).map(|(version, event, _)| (*version, *event)).collect()
}

#[test]
fn each_hook_runs_at_its_own_event_and_once_wherever_a_crash_falls() {
    use HookEvent::*;
    for crash in 0..60 {
        let mut world = World::new();
        for event in [Version(1), Crash(crash), Version(5), Drift(WORKLOAD), Wait(700), Crash(0), Wait(700)] {
            world.happen(event);
        }
        let install = [(1, PreInstall), (1, PostInstall), (1, Test)];
        let undone = [(5, PreUpgrade), (5, PostUpgrade), (1, PreRollback), (1, PostRollback)];
        assert_eq!(events_run(&world), [&install[..], &undone].concat(), "{crash}");
        assert_eq!((world.objects, world.state().hooks), ([input(1, 0); 3], None));
    }
}

#[test]
fn a_failed_hook_alone_is_tried_again_and_holds_the_objects_back() {
    let world = after_events(&[Rollback(false), Version(9), Wait(70), Wait(70)]);
    assert_eq!(world.hooks.started.iter().map(|(.., index)| *index).collect::<Vec<_>>(), [0, 1, 1, 1]);
    assert_eq!(world.objects, [input(0, 0); 3]);
}

#[test]
fn a_failed_test_is_a_failed_upgrade() {
    let world = after_events(&[Version(8)]);
    assert_eq!((world.objects, world.ending), ([input(0, 0); 3], Some(Ending::RolledBack)));
}

#[test]
fn a_lost_render_that_is_made_again_runs_no_hook() {
    let world = after_events(&[Version(3), LoseSecrets, Crash(0), Drift(WORKLOAD), Wait(700), Wait(700)]);
    assert_eq!((events_run(&world).len(), world.objects), (3, [input(3, 0); 3]));
}

#[test]
fn a_deletion_needs_its_render_until_its_last_hook_has_succeeded() {
    use HookEvent::*;
    let have_succeeded = |events: &[HookEvent], event, done| {
        let counts = events.iter().map(|event| davit_api::HookCount { event: *event, count: 2 }).collect();
        let progress = davit_api::HookProgress { event: Some(event), done, ..Default::default() };
        hooks::have_succeeded(&progress, &davit_api::StoredRender { hooks: counts, ..Default::default() })
    };
    assert!(have_succeeded(&[PreDelete], PreDelete, 2) && have_succeeded(&[PreDelete], PostDelete, 0));
    assert!(have_succeeded(&[PreDelete, PostDelete], PostDelete, 2));
    assert!(!have_succeeded(&[PreDelete], PreDelete, 1) && !have_succeeded(&[PreDelete, PostDelete], PreDelete, 2));
}

fn event() -> impl Strategy<Value = Event> {
    let sometimes = || proptest::bool::weighted(0.3);
    prop_oneof![
        5 => (0..12_u8).prop_map(Version),
        4 => (0..8_u8).prop_map(Values),
        3 => Just(Approve),
        1 => any::<bool>().prop_map(Manual),
        1 => sometimes().prop_map(|off| Rollback(!off)),
        1 => sometimes().prop_map(Report),
        1 => Just(Kick),
        1 => sometimes().prop_map(Pause),
        1 => sometimes().prop_map(|unready| Dependency(!unready)),
        1 => sometimes().prop_map(SourceDown),
        2 => (1..6_u8).prop_map(Outage),
        3 => (0..=WORKLOAD).prop_map(Drift),
        2 => Just(LoseSecrets),
        3 => (0..14_u8).prop_map(Crash),
        2 => sometimes().prop_map(|off| Window(!off)),
        2 => prop_oneof![Just(0), Just(100), Just(3000)].prop_map(Freeze),
        3 => prop_oneof![Just(3), Just(70), Just(700)].prop_map(Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The simulation checks the other promises at each action.
    #[test]
    fn whatever_happens_the_promises_hold_and_the_app_comes_to_rest(events in prop::collection::vec(event(), 1..40)) {
        let mut world = after_events(&[&events[..], &[Window(false), Freeze(0)]].concat());
        world.calm_down();
        let (state, objects, tried) = (world.state(), world.objects, world.attempts.len());
        let hooks_run = world.hooks.started.len();
        world.calm_down();
        prop_assert!(world.hooks.started.len() == hooks_run || matches!(state.release, Release::Failed(_)));
        // A hook that goes on failing counts its failures.
        prop_assert_eq!((AppState { hooks: state.hooks.clone(), ..world.state() }, world.objects), (state.clone(), objects));
        // Only a failed render that is still in force is tried again and again.
        prop_assert!(world.attempts.len() == tried || matches!(state.release, Release::Failed(_)));

        // Good input then gets through, from any state.
        (world.spec.approval, world.spec.on_failure) = (Approval::Automatic, OnFailure::Rollback);
        world.spec.drift_policy = DriftPolicy::Repair;
        [Dependency(true), Values(0), Version(16), Kick].into_iter().for_each(|event| world.happen(event));
        world.calm_down();
        prop_assert_eq!((world.objects, world.ending.clone()), ([input(16, 0); 3], Some(Ending::Deployed)));
    }
}

#[test]
fn a_render_that_was_stored_with_no_recipe_is_stored_again() {
    let mut world = after_events(&[]);
    let before = world.status.render.clone().unwrap();
    world.status.render.as_mut().unwrap().package_digest.clear();
    [Crash(0), Wait(700), Wait(700)].into_iter().for_each(|event| world.happen(event));
    let now = world.status.render.clone().unwrap();
    assert!(
        now.secrets != before.secrets && now.digest == before.digest && now.package_digest == before.package_digest
    );
    assert_eq!(versions_tried(&world), [0]);
}
