//! A controller behind unreliable proxies, with a fleet to look after and a witness.

use std::time::{Duration, Instant};

use fastrand::Rng;
use kube::config::Kubeconfig;

use crate::census::discrepancies;
use crate::fleet::Fleet;
use crate::harness::*;
use crate::proxy::Proxy;
use crate::witness::Witness;
use crate::{package, say, setting};

/// A few times the longest backoff.
const TIME_TO_CONVERGE: Duration = Duration::from_secs(180);

pub struct Trial {
    pub controller: Controller,
    pub fleet: Fleet,
    pub api: Proxy,
    pub rng: Rng,
    registry: Proxy,
    packages: Vec<Value>,
    witness: Option<Witness>,
}

impl Trial {
    pub fn start(name: &str) -> Self {
        let seed = setting("DAVIT_FAULTS_SEED");
        let (mut rng, namespace) = (Rng::with_seed(seed), format!("{name}-{seed}"));
        cluster().apply(&object("Namespace", "", &namespace));
        admin_account(&namespace, "installer").iter().for_each(|object| drop(cluster().apply(object)));

        let mut kubeconfig = Kubeconfig::read_from(cluster().dir.join("davit.kubeconfig")).unwrap();
        let server = kubeconfig.clusters[0].cluster.as_mut().unwrap().server.as_mut().unwrap();
        let api = Proxy::start(server, Some(&std::fs::read(cluster().dir.join("ca.crt")).unwrap()), rng.fork());
        *server = format!("http://{}", api.address);
        let path = cluster().dir.join("proxied.kubeconfig");
        std::fs::write(&path, json!(kubeconfig).to_string()).unwrap();
        let registry = Proxy::start(&format!("http://{}", registry()), None, rng.fork());
        package::publish(&namespace, registry.address);

        let flags = ["--namespace", &namespace, "--system-namespace", &namespace, "--minimum-sync-period", "1s"];
        let controller = Controller::start_with(cluster(), path, flags.map(String::from).into());
        let witness = Some(Witness::start(&namespace));
        let packages = eventually("the repository", || package::offered(&namespace));
        Self { controller, fleet: Fleet::new(&namespace, rng.fork()), api, rng, registry, packages, witness }
    }

    pub fn set_fault_rate(&self, rate: f64) {
        self.api.set_fault_rate(rate);
        // Higher, as the cache leaves few requests to meet a fault.
        self.registry.set_fault_rate(2.0 * rate);
    }

    /// One action of a user, and then a pause of `pace` on average.
    pub fn step(&mut self, pace: Duration) {
        assert!(self.controller.is_running(), "the controller exited");
        self.fleet.act();
        std::thread::sleep(pace.mul_f64(2.0 * self.rng.f64()));
    }

    /// A watch that a fault ended for good would miss this.
    pub fn check_repair(&mut self) {
        self.fleet.damage_all();
        self.converge();
    }

    /// Checks the outcome. Then deletes every install, and checks again.
    pub fn conclude(&mut self) {
        say(format_args!("actions: {:?}", self.fleet.actions));
        say(format_args!("API server: {:?}", self.api.injected()));
        say(format_args!("registry: {:?}", self.registry.injected()));
        self.converge();
        self.fleet.delete_all();
        self.converge();
        let testimony = self.witness.take().unwrap().finish();
        say(format_args!("{} statuses checked", testimony.claims));
        assert!(testimony.claims > 0 && testimony.falsehoods.is_empty(), "false statuses: {:#?}", testimony.falsehoods);
    }

    /// Ends the faults, and waits until the cluster is as the fleet wants it.
    pub fn converge(&mut self) {
        self.set_fault_rate(0.0);
        let start = Instant::now();
        loop {
            let mut problems = discrepancies(&self.fleet);
            if package::offered(&self.fleet.namespace).as_ref() != Some(&self.packages) {
                problems.push("the repository is not Ready, or its Packages were deleted".to_owned());
            }
            if problems.is_empty() {
                return say(format_args!("converged in {:.1?}", start.elapsed()));
            }
            assert!(self.controller.is_running(), "the controller exited");
            assert!(start.elapsed() < TIME_TO_CONVERGE, "not converged: {problems:#?}");
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        let log = std::env::temp_dir().join(format!("davit-{}.log", self.fleet.namespace));
        if std::thread::panicking() && std::fs::write(&log, self.controller.log()).is_ok() {
            say(format_args!("the controller's log is in {}", log.display()));
        }
    }
}
