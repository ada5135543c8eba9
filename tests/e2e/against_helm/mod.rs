//! The real `helm` and davit take a chart through the same steps, each in a cluster of its own. After every step they
//! must have the same objects, and must have run the same hooks in the same order.

mod adoption;
mod witness;

use std::path::Path;

use self::witness::{Templated, Witness};
use crate::cli::operator;
use crate::harness::*;

#[derive(Debug)]
enum Step {
    Deploy(&'static str, Value),
    /// Its hook `smoke` fails, and it is undone.
    FailedUpgrade(&'static str, Value),
    /// To what ran before, on a person's word.
    Rollback(&'static str),
    Uninstall,
}

fn read_chart(dir: &Path) -> Chart {
    let mut files = read_files(dir, ".");
    files.iter_mut().for_each(|(path, _)| path.replace_range(.."./".len(), ""));
    let metadata = files.extract_if(.., |(path, _)| path == "Chart.yaml").next().unwrap().1;
    Chart { metadata: serde_saphyr::from_str(&metadata).unwrap(), files }
}

/// Its CRD is in a group of its own, since tests share a cluster.
fn own_chart(name: &str) -> Chart {
    let mut chart = read_chart(&project_dir().join("tests/e2e/against_helm/charts").join(name));
    let group = format!("shop{}.example.com", fastrand::u32(..));
    chart.files.iter_mut().for_each(|(_, text)| *text = text.replace("shop.example.com", &group));
    chart
}

fn at(chart: &Chart, version: &str) -> Chart {
    chart.clone().stating(json!({"version": version}))
}

fn by_helm(helm: &Helm, chart: &Chart, step: &Step) {
    match step {
        Step::Deploy(version, values) => {
            // Only with --wait does Helm wait for a new CRD to be served. No claim is ever bound in these clusters.
            let has_claims = chart.files.iter().any(|(_, text)| text.contains("PersistentVolumeClaim"));
            let (arguments, wait) =
                (helm.arguments(&at(chart, version), values), if has_claims { "" } else { "--wait" });
            helm.run(&format!("upgrade --install web {arguments} --reset-values {wait}"));
        }
        Step::FailedUpgrade(version, values) => {
            let upgrade = format!("upgrade web {} --rollback-on-failure", helm.arguments(&at(chart, version), values));
            assert_mentions(&helm.try_run(&upgrade).unwrap_err(), &["has been rolled back"]);
        }
        Step::Rollback(_) => drop(helm.run("rollback web")),
        Step::Uninstall => drop(helm.run("uninstall web")),
    }
}

fn by_davit(tenant: &Tenant, repository: &ChartRepository, chart: &Chart, step: &Step) {
    let install = tenant.object("PackageInstall", "web");
    let ask = |version: &str, values: &Value| {
        repository.publish(&at(chart, version));
        let name = format!("values-{version}");
        tenant.secret(&name, &[("values.yaml", &values.to_string())]);
        let values = json!([{"secretRef": {"name": name}}]);
        let spec = json!({"chart": {"name": chart.metadata["name"]}, "values": values, "onFailure": "Rollback"});
        tenant.install_chart(&repository.url(), version, spec);
    };
    match step {
        Step::Deploy(version, values) => {
            ask(version, values);
            tenant.running(&install, version);
        }
        Step::FailedUpgrade(version, values) => {
            ask(version, values);
            tenant.says(&install, "RolledBack", &[]);
        }
        Step::Rollback(version) => {
            operator(tenant, &tenant.namespace).run("davit rollback web");
            tenant.running(&install, version);
        }
        Step::Uninstall => tenant.remove(&install),
    }
}

/// Gives a line about each step, and the differences.
fn compare(davit_cluster: &Cluster, helm_cluster: &Cluster, chart: &Chart, steps: &[Step]) -> (String, Vec<String>) {
    let tenant = Tenant::on(davit_cluster, "compare", &[]);
    let (namespace, repository) = (&tenant.namespace, ChartRepository::of(&[]));
    let helm = Helm::new(helm_cluster, namespace);
    let mut ours = Witness::new(davit_cluster, namespace, "installer");
    let mut theirs = Witness::new(helm_cluster, namespace, "helm");
    let (mut templated, mut report, mut differences) = (Templated::default(), String::new(), Vec::new());
    let kubelets = [davit_cluster, helm_cluster].map(|cluster| Kubelet::start(cluster, namespace));
    for step in steps {
        let script = if matches!(step, Step::FailedUpgrade(..)) { Kubelet::fail } else { Kubelet::release };
        kubelets.iter().for_each(|kubelet| script(kubelet, "smoke"));
        if let Step::Deploy(version, values) | Step::FailedUpgrade(version, values) = step {
            templated.learn(&helm, &at(chart, version), values);
        }
        by_helm(&helm, chart, step);
        by_davit(&tenant, &repository, chart, step);
        [&mut ours, &mut theirs].into_iter().for_each(|witness| witness.look(&templated));
        report += &format!("{step:?}: {}\n", ours.summary());
        differences.extend(ours.differences(&theirs, &templated).iter().map(|line| format!("{step:?}: {line}")));
    }
    (report, differences)
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_lives_as_under_helm() {
    let helm_cluster = PrivateCluster::start();
    let nulls = json!({"settings": {"colour": null, "shape": "round"}, "cache": {"limits": {"memory": null}}});
    let steps = [
        Step::Deploy("1.0.0", nulls),
        Step::Deploy("1.1.0", json!({"legacy": false})),
        Step::Rollback("1.0.0"),
        Step::Deploy("1.2.0", json!({})),
        Step::Uninstall,
    ];
    let (report, differences) = compare(cluster(), &helm_cluster, &own_chart("shop"), &steps);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_mentions(&report, &["create configmaps/pre-rollback", "create configmaps/post-delete"]);

    let steps = [
        Step::Deploy("1.0.0", json!({})),
        Step::Deploy("1.1.0", json!({})),
        Step::FailedUpgrade("1.2.0", json!({})),
        Step::Uninstall,
    ];
    let (report, differences) = compare(cluster(), &helm_cluster, &own_chart("jobs"), &steps);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_mentions(
        &report,
        &["create serviceaccounts/backup, create jobs/backup", "create jobs/smoke, delete jobs/smoke"],
    );
}

/// `DAVIT_TEST_CHARTS` lists unpacked charts, as `PATH` lists directories. Each is installed with its defaults.
#[test]
#[ignore = "needs a cluster and DAVIT_TEST_CHARTS: run hack/test"]
fn published_charts_live_as_under_helm() {
    crate::needs::assert_ignored();
    let mut all = Vec::new();
    for dir in std::env::split_paths(&std::env::var_os("DAVIT_TEST_CHARTS").unwrap()) {
        let [ours, theirs] = [(); 2].map(|()| PrivateCluster::start());
        ours.run("install");
        let [first, second] = ["100.0.0", "100.1.0"].map(|version| Step::Deploy(version, json!({})));
        let steps = [first, second, Step::Rollback("100.0.0"), Step::Uninstall];
        let (report, differences) = compare(&ours, &theirs, &read_chart(&dir), &steps);
        println!("{}: {} differences\n{report}{}", dir.display(), differences.len(), differences.join("\n"));
        all.extend(differences);
    }
    assert!(all.is_empty(), "{} differences", all.len());
}
