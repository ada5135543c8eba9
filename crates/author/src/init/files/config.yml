#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
data:
  GREETING: #@ data.values.greeting
