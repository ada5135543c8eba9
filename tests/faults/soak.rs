//! One process under steady churn and proxy faults must not grow. Reads Linux's `/proc`.

use std::time::{Duration, Instant};

use crate::harness::*;
use crate::trial::Trial;
use crate::{say, setting};

const PACE: Duration = Duration::from_secs(1);
const FAULT_RATE: f64 = 0.05;
const SAMPLE_EVERY: Duration = Duration::from_secs(10);
const PERIODS: usize = 6;
/// Each measure, and by how much its median may rise between the second period and the last.
const MEASURES: [(&str, f64); 3] = [("resident KiB", 1.1), ("tasks", 1.25), ("file descriptors", 1.25)];

fn sample(controller: &Controller) -> [u64; 3] {
    let number_after = |text: &str, label: &str| {
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()).unwrap()
    };
    let process = format!("/proc/{}", controller.pid());
    [
        number_after(&std::fs::read_to_string(format!("{process}/status")).unwrap(), "VmRSS:"),
        number_after(&controller.get("/metrics").1, "davit_tasks "),
        std::fs::read_dir(format!("{process}/fd")).unwrap().count() as u64,
    ]
}

#[test]
#[ignore = "takes half an hour: run hack/faults --soak"]
fn memory_tasks_and_file_descriptors_stay_flat() {
    let mut trial = Trial::start("soak");
    trial.set_fault_rate(FAULT_RATE);
    let (start, mut samples) = (Instant::now(), Vec::new());
    while start.elapsed().as_secs() < setting("DAVIT_FAULTS_SECONDS") {
        trial.step(PACE);
        if trial.rng.u8(..60) == 0 {
            trial.api.expire_watches();
        }
        if start.elapsed() > SAMPLE_EVERY * samples.len() as u32 {
            samples.push(sample(&trial.controller));
            say(format_args!("sample: {:?}", samples[samples.len() - 1]));
        }
    }
    let medians = [0, 1, 2].map(|measure| {
        let median = |period: usize| {
            let period = &samples[period * samples.len() / PERIODS..(period + 1) * samples.len() / PERIODS];
            let mut values: Vec<_> = period.iter().map(|sample| sample[measure]).collect();
            values.sort_unstable();
            values[values.len() / 2]
        };
        let medians: [u64; PERIODS] = std::array::from_fn(median);
        say(format_args!("{}, median of each sixth: {medians:?}", MEASURES[measure].0));
        medians
    });
    trial.conclude();
    for ((name, allowed), medians) in MEASURES.into_iter().zip(medians) {
        assert!(medians[PERIODS - 1] as f64 <= medians[1] as f64 * allowed, "{name} grew: {medians:?}");
    }
}
