# Apply this after install.yml. The database install then gets the condition HeldBack.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: database.example.com.2.0.0
spec:
  refName: database.example.com
  version: 2.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: database}
              data: {value: "2.0.0"}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
