#! What hack/demo installs from packages.yml: three installs in the namespace store, and a rollout to six others.
#! Render it with: davit ytt -f installs.yml
#@ rings = {"preview": "canary", "test-eu": "staging", "test-us": "staging", "prod-ap": "prod", "prod-eu": "prod", "prod-us": "prod"}

#@ for namespace in ["store"] + rings.keys():
---
apiVersion: v1
kind: Namespace
metadata:
  name: #@ namespace
  #@ if/end namespace in rings:
  labels:
    ring: #@ rings[namespace]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: installer
  namespace: #@ namespace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: installer
  namespace: #@ namespace
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
- {kind: ServiceAccount, name: installer}
#@ end

#@ for name in ["database", "search", "webshop"]:
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: #@ name
  namespace: store
spec:
  serviceAccountName: installer
  packageRef:
    refName: #@ name + ".example.com"
    versionSelection: {constraints: ^1.0.0}
#@ end
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: store-rolls-out
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-install-set}
subjects:
- {kind: ServiceAccount, name: installer, namespace: store}
---
apiVersion: davit.dev/v1alpha1
kind: InstallSet
metadata:
  name: banner
  namespace: store
spec:
  serviceAccountName: installer
  targets:
  - namespaces:
      selector:
        matchExpressions: [{key: ring, operator: Exists}]
  template:
    spec:
      serviceAccountName: installer
      packageRef:
        refName: banner.example.com
        versionSelection: {constraints: ^1.0.0}
