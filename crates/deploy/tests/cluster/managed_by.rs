use davit_deploy::{ManagedBy, Mode, Preview};
use serde_json::{Value, json};

use crate::harness::*;

const LABEL: &str = "app.kubernetes.io/managed-by";

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_label_follows_the_setting_and_changing_it_restarts_nothing() {
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    let yaml = cm("cfg", "1", &["versioned: ''"])
        + &cm("own", "1", &[]).replace("name: own", &format!("name: own, labels: {{{LABEL}: Helm}}"))
        + &deployment(&[], "replicas: 0,", "envFrom: [{configMapRef: {name: cfg}}],")
        + &job(&["update-strategy: always-replace"], "", "job:1");
    let mut first = Value::Null;
    for (setting, expected) in
        [(None, json!(["davit", "Helm"])), (Some("acme"), json!(["acme", "acme"])), (Some(""), json!([null, "Helm"]))]
    {
        lab.options = lab.options.clone().with_managed_by(ManagedBy::new(setting).unwrap());
        lab.sync(&yaml).await;
        let label = async |name| lab.get("configmaps", name).await["metadata"]["labels"][LABEL].clone();
        assert_eq!(json!([label("cfg-ver-1").await, label("own").await]), expected);
        let running =
            json!([lab.get("deployments", "web").await["spec"], lab.get("jobs", "task").await["metadata"]["uid"]]);
        if first.is_null() {
            first = running.clone();
        }
        assert_eq!(running, first);
        assert_eq!(lab.names("configmaps").await, ["cfg-ver-1", "own", "web.app"]);
        lab.assert_idle(&yaml).await;
        lab.restart();
        assert_eq!(lab.plan(&yaml, Mode::Preview).await.unwrap().preview().await.unwrap(), Preview::default());
    }
}
