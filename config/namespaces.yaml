apiVersion: v1
kind: Namespace
metadata:
  name: davit-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Packages here can be installed in every namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: kapp-controller-packaging-global
