# Nothing is applied until spec.approvedPlan is set to status.pendingPlan.digest.
# It needs a ServiceAccount named installer that may manage ConfigMaps.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: billing.example.com.1.0.0
spec:
  refName: billing.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: billing}
              data: {value: "1.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: billing
spec:
  serviceAccountName: installer
  packageRef:
    refName: billing.example.com
    versionSelection: {constraints: ">=1.0.0"}
  approval: Manual
