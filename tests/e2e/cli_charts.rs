//! The commands, with a Helm chart.

use crate::author_desk::Desk;
use crate::cli::{exits, operator};
use crate::harness::*;
use crate::sources_servers::web::ALICE;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_is_installed_compared_upgraded_rolled_back_and_deleted() {
    let charts = ["v1.0.0", "v1.1.0", "v2.0.0"].map(Chart::web);
    let (tenant, repository) = (Tenant::new("cli-chart"), ChartRepository::of(&charts));
    let (desk, url) = (operator(&tenant, &tenant.namespace), repository.private_url());
    tenant.secret("login", ALICE);
    let install = format!("davit install web --chart {url}/web --version '~1.0' --create-rbac");
    assert_mentions(&exits(&desk, 1, &install), &["access denied"]);
    let install = format!("{install} --chart-secret login");
    assert_mentions(&exits(&desk, 1, &install.replace("/web", "/wbe")), &["no such chart; it has: web"]);
    assert_mentions(&exits(&desk, 0, &format!("{install} --set note=10000000")), &["web is ready: web v1.0.0"]);
    assert_eq!(tenant.value("web").unwrap(), "v1.0.0 10000000");
    assert_mentions(&desk.run("davit status web"), &["v1.0.0", "~1.0"]);
    assert_mentions(&desk.run("davit tree web"), &["ConfigMap"]);

    exits(&desk, 0, "davit diff web");
    assert_mentions(
        &exits(&desk, 1, "davit diff web --version 1.x --set 'l[1]=a'"),
        &["v1.1.0 10000000", r#"[null,"a"]"#],
    );
    assert_mentions(&exits(&desk, 1, &format!("davit diff new --chart {}/web", repository.url())), &["v2.0.0 plain"]);
    exits(&desk, 0, "davit install web --version 1.x");
    assert_eq!(tenant.value("web").unwrap(), "v1.1.0 10000000");
    assert_mentions(&exits(&desk, 1, "davit install web --version 1.0.0"), &["v1.0.0 is a downgrade from v1.1.0"]);
    assert_mentions(&exits(&desk, 1, "davit install web -p a.b.c"), &["a.b.c"]);
    exits(&desk, 0, "davit rollback web");
    assert_eq!(tenant.value("web").unwrap(), "v1.0.0 10000000");
    assert_mentions(&desk.run("davit history web"), &["v1.0.0", "v1.1.0"]);

    exits(&desk, 0, "davit install web --version 1.x");
    repository.publish(&Chart::web("v1.2.0"));
    assert_mentions(&exits(&desk, 0, "davit kick web"), &["web v1.2.0"]);
    exits(&desk, 0, "davit delete web --yes");
    assert_eq!(desk.run("kubectl get pkgi,app,role,rolebinding -o name"), "");
    assert_eq!(tenant.value("web"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_new_install_from_a_registry_is_pinned_to_the_newest_that_fits() {
    let tenant = Tenant::new("cli-oci");
    Chart::web("2.0.0").stating(json!({"kubeVersion": "<1.20"})).push(&tenant.namespace);
    let (url, desk) = (Chart::web("1.0.0+b.1").push(&tenant.namespace), operator(&tenant, &tenant.namespace));
    exits(&desk, 0, &format!("davit install shop --chart {url}/web --service-account installer"));
    let spec = tenant.find("PackageInstall", "shop").unwrap()["spec"].clone();
    let chart = json!({"repository": url, "name": "web", "versionSelection": {"constraints": "1.0.0+b.1"}});
    assert_eq!(spec, json!({"chart": chart, "serviceAccountName": "installer"}));
    let rendered = desk.object("ConfigMap", "kubectl get pkgi shop -o yaml | davit render -");
    assert_eq!(rendered["data"], tenant.find("ConfigMap", "shop").unwrap()["data"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn created_rights_cover_the_example_charts_lookup_and_a_hook() {
    let tenant = Tenant::new("cli-example");
    let desk = operator(&tenant, &tenant.namespace);
    let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}});
    desk.run(&format!("cp -r '{}' chart", project_dir().join("examples/chart").display()));
    desk.write("chart/templates/hook.yaml", &merged(object("ServiceAccount", "", "hook"), hook).to_string());
    let url = format!("oci://{}/{}", registry(), tenant.namespace);
    let publish = |version| {
        desk.run(&format!("helm package chart --version {version}; helm push cache-{version}.tgz {url} --plain-http"))
    };
    publish("1.0.0");
    let install = format!("davit install cache --chart {url}/cache --version ^1.0 --create-rbac --yes");
    assert_mentions(&exits(&desk, 1, &format!("{install} --set megabytes=many")), &["megabytes", "want integer"]);
    exits(&desk, 0, &format!("{install} --set megabytes=128"));
    let password = || tenant.find("Secret", "cache").unwrap()["data"].clone();
    let first = password();
    publish("1.1.0");
    assert_mentions(&exits(&desk, 0, "davit kick cache"), &["cache 1.1.0"]);
    assert!(password() == first && tenant.find("ServiceAccount", "hook").is_some());
}

#[test]
#[ignore = "needs helm: run hack/test"]
fn the_flags_for_values_mean_what_they_do_to_helm() {
    let template =
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {all: {{ printf "%#v" .Values | quote }} }}"#;
    let chart =
        Chart::new("web", "1.0.0", &[("values.yaml", "{keep: 1, drop: {a: 1, b: 2}}"), ("templates/a.yaml", template)]);
    let (desk, repository) = (Desk::new(), ChartRepository::of(&[chart]));
    desk.run(&format!("helm repo add mine {}", repository.url()));
    desk.write("a.yaml", "hosts: [{name: a, tls: yes}, b]\nmap: {x: 1, z: 2}\n");
    desk.write("b.yaml", "\u{feff}# More.\r\nmap: {x: null}\r\ndrop: {a: null}\r\n");
    desk.write("text", "line, one\n\ttwo \\\n");
    for flags in [
        r"--set a=1,b=1.5,c=007,d=TRUE,e=no,f=-3,g=,h=0,i=10000000,j=99999999999999999999,k=1e3,l=+4,m=a=b,",
        r"--set 'a={x,2,null},b={},c=[x],d=a\,b,e\.f.g\[0]=1,h=\{a},é=ü' --set drop.a=null --set keep=Null",
        r"--set 'a[2]=x,b[0][1]=3,c[0].d=1,c[0].e=2,c[1].d={p,q}' --set-string 's=1,t=true,u={1,2},v=null'",
        r"-f a.yaml,b.yaml --set 'hosts[0].name=z,hosts[3]=d,map.w=3'",
        r#"--set-string a=1 --set a=2,j.b=x --set-json 'j={"a":[true,1.5]}, n=,s="x,y"' --set-json '{"drop":{"c":"d"}}'"#,
        r"--set-file f=text --set-literal 'p.q[0]=a,b\c={d}' --set-string 'o=on,d=2024-01-01,x=0x1f,t=~'",
    ] {
        let by_helm: Value = serde_saphyr::from_str(&desk.run(&format!("helm template web mine/web {flags}"))).unwrap();
        let by_davit = desk.object("ConfigMap", &format!("davit render --chart mine/web {flags}"));
        assert_eq!(by_davit["data"], by_helm["data"], "{flags}");
    }
    desk.refused("davit render --chart mine/web --set a=pass,word", &["--set takes KEY=VALUE"]);
    desk.refused("davit render --chart other/web", &["`helm repo list` has no \"other\""]);
    let folder = format!("davit render --chart {} --version 1", project_dir().join("examples/chart").display());
    desk.refused(&folder, &["is a chart's folder"]);
}
