//! Every fault at once.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::*;
use crate::trial::Trial;
use crate::{say, setting};

const PACE: Duration = Duration::from_millis(300);
const STEPS_IN_ROUND: usize = 50;
/// At a low rate runs get far, and at a high one faults pile up in one run.
const FAULT_RATES: [f64; 3] = [0.06, 0.2, 0.02];

#[derive(Clone, Copy, Debug)]
enum Blow {
    KillController,
    ExpireWatches,
    RestartApiServer,
    FeignRestart,
}

#[test]
#[ignore = "needs a cluster of its own: run hack/faults"]
fn installs_converge_with_no_leak_no_wrong_deletion_and_no_false_status() {
    use Blow::*;
    let mut trial = Trial::start("chaos");
    let end = Instant::now() + Duration::from_secs(setting("DAVIT_FAULTS_SECONDS"));
    // Whole rounds, so that even the shortest run deals every blow.
    for number in (0..).take_while(|number| *number == 0 || Instant::now() < end) {
        let rate = FAULT_RATES[number % FAULT_RATES.len()];
        say(format_args!("round {number}, with a fault in {rate} of requests"));
        trial.set_fault_rate(rate);
        let mut round = [KillController, KillController, ExpireWatches, ExpireWatches, FeignRestart].map(Some).to_vec();
        round.push((number % 4 == 0).then_some(RestartApiServer));
        round.resize(STEPS_IN_ROUND, None);
        trial.rng.shuffle(&mut round);
        for blow in round {
            trial.step(PACE);
            match blow.inspect(|blow| say(format_args!("{blow:?}"))) {
                Some(KillController) => trial.controller.restart(),
                Some(ExpireWatches) => trial.api.expire_watches(),
                Some(RestartApiServer) => restart_api_server(),
                Some(FeignRestart) => trial.api.feign_restart(),
                None => {}
            }
        }
        trial.converge();
        trial.check_repair();
    }
    trial.conclude();
    assert!(trial.api.injected().len() > 5, "too few kinds of fault were injected");
}

fn restart_api_server() {
    let restart = Command::new(project_dir().join("hack/cluster")).arg("restart").arg(&cluster().dir).status();
    assert!(restart.unwrap().success());
}
