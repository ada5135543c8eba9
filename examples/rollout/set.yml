# Takes each new 1.x of a package through the namespaces with the label tier=tenant: ring 0 first, and ring 1 once a
# person agrees. Each of them needs a ServiceAccount named installer that may manage ConfigMaps.
# Apply it in the namespace fleet. The Package has to be global, or else in that namespace and in each target.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-rolls-out
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-install-set}
subjects:
- {kind: ServiceAccount, name: fleet, namespace: fleet}
---
apiVersion: davit.dev/v1alpha1
kind: InstallSet
metadata:
  name: web
spec:
  serviceAccountName: fleet
  targets:
  - namespaces:
      selector:
        matchLabels: {tier: tenant}
  template:
    spec:
      serviceAccountName: installer
      packageRef:
        refName: web.example.com
        versionSelection: {constraints: 1.x}
      values:
      - inline: {host: $(target.name).example.com}
  overrides:
  - selector:
      matchLabels: {region: eu}
    values:
    - inline: {host: $(target.name).example.eu}
  stages:
  - name: canary
    selector:
      matchLabels: {ring: "0"}
    soak: 1h
  - name: prod
    selector:
      matchLabels: {ring: "1"}
    maxUnavailable: 10%
    approval: Manual
  onFailure: Rollback
