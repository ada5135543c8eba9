#! Applies the values to the manifests, which stay as they were written.
#@ load("@ytt:data", "data")
#@ load("@ytt:overlay", "overlay")

#@ if data.values.labels:
#@overlay/match by=overlay.all, expects="0+"
#@overlay/match-child-defaults missing_ok=True
---
metadata:
  labels: #@ data.values.labels
#@ end
