# An install that goes back to its last good render when an upgrade fails. Apply upgrade.yml to see that.
# It needs a ServiceAccount named installer that may manage ConfigMaps.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: search.example.com.1.0.0
spec:
  refName: search.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: search}
              data: {value: "1.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: search
spec:
  serviceAccountName: installer
  packageRef:
    refName: search.example.com
    versionSelection: {constraints: ">=1.0.0"}
  onFailure: Rollback
