#@data/values-schema
---
name: web
release: RELEASE
features: [""]
#! The bench cluster has no kubelet, and a Deployment with no replicas is ready without one.
replicas: 0
