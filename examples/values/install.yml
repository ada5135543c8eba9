# A Package whose schema has defaults, and an install that takes values from a ConfigMap and from its own spec.
# See the result with: kubectl get configmap shop -o yaml
# It needs a ServiceAccount named installer that may manage ConfigMaps.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: shop.example.com.1.0.0
spec:
  refName: shop.example.com
  version: 1.0.0
  valuesSchema:
    openAPIv3:
      type: object
      additionalProperties: false
      required: [domain]
      properties:
        domain: {type: string, description: Where the shop is served.}
        logLevel: {type: string, enum: [debug, info, warn], default: info}
        replicas: {type: integer, minimum: 0, default: 2}
        cache:
          type: object
          properties:
            enabled: {type: boolean, default: true}
        ports:
          type: array
          default: []
          items:
            type: object
            properties:
              number: {type: integer}
              protocol: {type: string, enum: [TCP, UDP], default: TCP}
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              #@ load("@ytt:data", "data")
              #@ load("@ytt:json", "json")
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: shop}
              data:
                value: #@ json.encode(data.values)
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-values
data:
  values.yml: |
    domain: shop.example.com
    replicas: 5
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: shop
spec:
  serviceAccountName: installer
  packageRef:
    refName: shop.example.com
    versionSelection: {constraints: ">=1.0.0"}
  valuesValidation: Enforce
  values:
  - configMapRef: {name: shop-values}
  - inline:
      replicas: 0
      ports:
      - number: 8080
