# A patch that gives the InstallSet of installs.yml its stages, once its first version is everywhere.
spec:
  stages:
  - name: canary
    selector: {matchLabels: {ring: canary}}
  - name: staging
    selector: {matchLabels: {ring: staging}}
    soak: 5m
  - name: prod
    approval: Manual
