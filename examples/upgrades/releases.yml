# Three days from now, in its next window, the install goes to 1.3.0 and then to 1.4.0. `davit outdated` says when.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: ledger.example.com.1.3.0
spec:
  refName: ledger.example.com
  version: 1.3.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: ledger}
              data: {value: "1.3.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: ledger.example.com.1.3.1
spec:
  refName: ledger.example.com
  version: 1.3.1
  withdrawn: It rounds balances down.
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: ledger}
              data: {value: "1.3.1"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: ledger.example.com.1.4.0
spec:
  refName: ledger.example.com
  version: 1.4.0
  upgradesFrom: ">=1.3.0"
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: ledger}
              data: {value: "1.4.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
