# shop needs a 1.x of database, which holds database back from 2.0.0. reports waits for shop by name.
# It needs a ServiceAccount named installer that may manage ConfigMaps.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: database.example.com.1.0.0
spec:
  refName: database.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: database}
              data: {value: "1.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: shop.example.com.1.0.0
spec:
  refName: shop.example.com
  version: 1.0.0
  dependencies:
  - {refName: database.example.com, constraints: ^1.0.0}
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: shop}
              data: {value: "1.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: reports.example.com.1.0.0
spec:
  refName: reports.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: reports}
              data: {value: "1.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: reports
spec:
  serviceAccountName: installer
  packageRef:
    refName: reports.example.com
    versionSelection: {constraints: ">=1.0.0"}
  dependsOn:
  - name: shop
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: shop
spec:
  serviceAccountName: installer
  packageRef:
    refName: shop.example.com
    versionSelection: {constraints: ">=1.0.0"}
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: database
spec:
  serviceAccountName: installer
  packageRef:
    refName: database.example.com
    versionSelection: {constraints: ">=1.0.0"}
