apiVersion: v2
name: web
description: A web server with its account, settings and network rules
version: 1.0.0
appVersion: 2.4.1
kubeVersion: ">=1.25.0-0"
