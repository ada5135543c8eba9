//! Every fault at once.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::*;
use crate::proxy::Fault;
use crate::trial::Trial;
use crate::{say, setting};

const PACE: Duration = Duration::from_millis(300);
const STEPS_IN_ROUND: usize = 80;

#[derive(Clone, Copy, Debug)]
enum Blow {
    KillController,
    ExpireWatches,
    RestartApiServer,
}

#[test]
#[ignore = "needs a cluster of its own: run hack/faults"]
fn installs_converge_with_no_leak_no_wrong_deletion_and_no_false_status() {
    use Blow::*;
    let mut trial = Trial::start("chaos");
    let end = Instant::now() + Duration::from_secs(setting("DAVIT_FAULTS_SECONDS"));
    // Whole rounds, so that even the shortest run deals every blow.
    while Instant::now() < end {
        let blows = [KillController, KillController, KillController, ExpireWatches, ExpireWatches, RestartApiServer];
        let mut round: Vec<_> = blows.map(Some).into();
        round.resize(STEPS_IN_ROUND, None);
        trial.rng.shuffle(&mut round);
        for blow in round {
            trial.step(PACE);
            match blow.inspect(|blow| say(format_args!("{blow:?}"))) {
                Some(KillController) => trial.controller.restart(),
                Some(ExpireWatches) => trial.api.expire_watches(),
                Some(RestartApiServer) => restart_api_server(),
                None => {}
            }
        }
    }
    trial.conclude();
    assert!(trial.api.injected().keys().any(|fault| *fault != Fault::ExpiredWatch), "no request met a fault");
}

fn restart_api_server() {
    let restart = Command::new(project_dir().join("hack/cluster")).arg("restart").arg(&cluster().dir).status();
    assert!(restart.unwrap().success());
}
