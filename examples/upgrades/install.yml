# A version range that is safe to leave on. The first install goes out at once; then apply releases.yml.
# It needs a ServiceAccount named installer that may manage ConfigMaps.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: ledger.example.com.1.2.0
spec:
  refName: ledger.example.com
  version: 1.2.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: ledger}
              data: {value: "1.2.0"}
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
    versionSelection: {constraints: "1.x"}
  upgrades:
    minimumAge: 72h
    step: Minor
    windows:
    - {schedule: "0 2 * * SAT", duration: 4h, timeZone: Europe/Berlin}
    freezes:
    - {from: "2027-12-20T00:00:00+01:00", until: "2028-01-04T00:00:00+01:00", reason: year-end close}
