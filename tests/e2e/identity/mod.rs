//! Workload identity, with real service account tokens and mocks of the services.

mod clouds;
mod fronts;
mod registries;
mod sops;

use std::ops::Deref;
use std::sync::MutexGuard;

use self::clouds::{CLUSTER, Clouds, EMAIL, ROLE, State};
use self::fronts::Cloud;
use crate::harness::*;

/// A tenant whose controller knows only the mocks.
struct World {
    tenant: Tenant,
    clouds: Clouds,
    /// Of the token and key services.
    origin: String,
    /// The hosts of ECR, Artifact Registry and ACR.
    registries: [String; 3],
    /// No request may come here. It is also the proxy, which keeps a stray one on this machine.
    elsewhere: Receiver,
}

impl Deref for World {
    type Target = Tenant;

    fn deref(&self) -> &Tenant {
        &self.tenant
    }
}

impl World {
    fn new(test: &str) -> Self {
        let (tenant, clouds, elsewhere) = (Tenant::new(test), Clouds::default(), Receiver::start());
        let served = clouds.clone();
        let origin = format!("http://{}", clouds::serve(move |request| served.handle(request)));
        let registries = [Cloud::Aws, Cloud::Gcp, Cloud::Azure].map(|cloud| fronts::start(cloud, &clouds));
        let [ecr, gar, acr] = registries.each_ref().map(|host| format!("http://{host}"));
        let [sts, ecr_api, kms] = ["sts", "ecr", "kms"].map(|service| format!("{origin}/{service}"));
        let config = json!({
            "aws": {"stsEndpoint": sts, "ecrEndpoint": ecr_api, "kmsEndpoint": kms, "registries": [{"url": ecr, "region": "eu-west-1"}]},
            "gcp": {"cluster": CLUSTER, "stsEndpoint": origin, "iamEndpoint": origin, "kmsEndpoint": origin, "registries": [gar]},
            "azure": {"tenantId": "acme-tenant", "authority": origin, "registries": [acr], "keyVaults": [origin]},
            "vault": [{"address": origin}],
        });
        let proxy = format!("http://{}", elsewhere.host);
        let entries = [("workloadIdentity", &*config.to_string()), ("httpProxy", &proxy), ("httpsProxy", &proxy)];
        tenant.secret("kapp-controller-config", &entries);
        until("the config to load", || tenant.controller.log().contains("loaded kapp-controller-config"));
        Self { tenant, clouds, origin, registries, elsewhere }
    }

    /// Makes the account if need be, and gives it an identity at every service.
    fn annotate(&self, account: &str, more: Value) {
        admin_account(&self.namespace, account).iter().for_each(|object| drop(self.apply(object)));
        let annotations = json!({
            "eks.amazonaws.com/role-arn": ROLE,
            "iam.gke.io/gcp-service-account": EMAIL,
            "azure.workload.identity/client-id": "web-client",
            "vault.hashicorp.com/role": "web",
        });
        let patch = json!({"metadata": {"annotations": merged(annotations, more)}});
        self.edit(&self.object("ServiceAccount", account), patch);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.clouds.0.lock().unwrap()
    }

    fn assert_nothing_leaked(&self) {
        let resources = self.kubectl(&["get", "apps,appruns,events", "-n", &self.namespace, "-o", "json"]);
        let (shown, secrets) = (resources + &self.controller.log(), self.state().secrets.clone());
        assert!(!secrets.is_empty() && !secrets.iter().any(|secret| shown.contains(secret)));
        assert!(self.elsewhere.posted().is_empty());
    }
}
