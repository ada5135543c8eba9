# The API server refuses this version, as a ConfigMap's keys cannot hold spaces.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: search.example.com.1.1.0
spec:
  refName: search.example.com
  version: 1.1.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: search}
              data: {value: "1.1.0", "bad key": x}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
