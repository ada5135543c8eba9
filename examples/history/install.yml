# Keeps this install's runs for a week, with a label. See them with: kubectl get appruns
# It needs a ServiceAccount named installer that may manage ConfigMaps.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: ledger.example.com.1.0.0
spec:
  refName: ledger.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: ledger}
              data: {value: "1.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: ledger
spec:
  serviceAccountName: installer
  packageRef:
    refName: ledger.example.com
    versionSelection: {constraints: ">=1.0.0"}
  runTemplate:
    ttlAfterCompleted: 168h
    labels: {team: payments}
