apiVersion: v2
name: cache
description: Settings and a generated password, as a database's chart has them
version: 1.0.0
kubeVersion: ">=1.30.0-0"
