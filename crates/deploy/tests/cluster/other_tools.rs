//! Writes objects as kubectl, Helm and server-side apply do. An error holds what the tool said.

use std::io::Write;
use std::process::{Command, Stdio};

use http::Request;
use serde_json::Value;

use crate::harness::Lab;

async fn run(lab: &Lab, program: &str, args: &[&str], input: &Value) -> Result<(), String> {
    let kubeconfig = format!("{}/admin.kubeconfig", std::env::var("DAVIT_TEST_CLUSTER").unwrap());
    let mut command = Command::new(program);
    command.args(["--kubeconfig", &kubeconfig, "--namespace", &lab.ns]).args(args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let input = if input.is_null() { String::new() } else { input.to_string() };
    let output = tokio::task::spawn_blocking(move || {
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    });
    let output = output.await.unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

pub async fn kubectl(lab: &Lab, args: &[&str], input: &Value) -> Result<(), String> {
    run(lab, "kubectl", args, input).await
}

/// Installs a chart that holds only `object`.
pub async fn helm_install(lab: &Lab, release: &str, object: &Value) -> Result<(), String> {
    let chart = std::env::temp_dir().join(format!("davit-chart-{}-{release}", lab.ns));
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: one, version: 1.0.0}").unwrap();
    std::fs::write(chart.join("templates/object.yaml"), format!("{object:#}")).unwrap();
    let args = ["install", release, chart.to_str().unwrap(), "--disable-openapi-validation"];
    let result = run(lab, "helm", &args, &Value::Null).await;
    std::fs::remove_dir_all(&chart).unwrap();
    result
}

pub async fn apply_as(lab: &Lab, manager: &str, path: &str, object: &Value) -> Result<(), String> {
    let request = Request::patch(format!("{path}?fieldManager={manager}&force=true"))
        .header("content-type", "application/apply-patch+yaml")
        .body(object.to_string().into_bytes().into());
    let (head, body) = lab.admin.send(request.unwrap()).await.unwrap().into_parts();
    let reply = body.collect_bytes().await.unwrap();
    if head.status.is_success() { Ok(()) } else { Err(String::from_utf8_lossy(&reply).into()) }
}
