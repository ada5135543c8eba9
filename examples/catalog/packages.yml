# The packages of docs/operators.md. shop needs store, and gains a Service in 1.1.0. Its 1.2.0-rc.1 is broken.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: PackageMetadata
metadata:
  name: shop.example.com
spec:
  displayName: Shop
  shortDescription: A shop front
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: store.example.com.1.0.0
spec:
  refName: store.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: store}
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: shop.example.com.1.0.0
spec:
  refName: shop.example.com
  version: 1.0.0
  dependencies:
  - {refName: store.example.com, constraints: ^1.0.0}
  valuesSchema:
    openAPIv3:
      type: object
      properties:
        title: {type: string, default: Shop, description: The heading of each page}
        password: {type: string, default: "", description: The administrator's password}
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              #@ load("@ytt:data", "data")
              ---
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: shop}
              data:
                title: #@ data.values.title
                theme: light
              ---
              apiVersion: v1
              kind: Secret
              metadata: {name: shop}
              stringData:
                password: #@ data.values.password
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: shop.example.com.1.1.0
spec:
  refName: shop.example.com
  version: 1.1.0
  dependencies:
  - {refName: store.example.com, constraints: ^1.0.0}
  valuesSchema:
    openAPIv3:
      type: object
      properties:
        title: {type: string, default: Shop, description: The heading of each page}
        password: {type: string, default: "", description: The administrator's password}
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              #@ load("@ytt:data", "data")
              ---
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: shop}
              data:
                title: #@ data.values.title
                theme: dark
              ---
              apiVersion: v1
              kind: Secret
              metadata: {name: shop}
              stringData:
                password: #@ data.values.password
              ---
              apiVersion: v1
              kind: Service
              metadata: {name: shop}
              spec:
                ports: [{port: 80}]
      template:
      - ytt: {}
      deploy:
      - kapp: {}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: shop.example.com.1.2.0-rc.1
spec:
  refName: shop.example.com
  version: 1.2.0-rc.1
  dependencies:
  - {refName: store.example.com, constraints: ^1.0.0}
  valuesSchema:
    openAPIv3:
      type: object
      properties:
        title: {type: string, default: Shop, description: The heading of each page}
        password: {type: string, default: "", description: The administrator's password}
  template:
    spec:
      fetch:
      - inline:
          paths:
            config.yml: |
              #@ load("@ytt:data", "data")
              ---
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: shop}
              data:
                title: #@ data.values.title
                theme: dark
              ---
              apiVersion: v1
              kind: Secret
              metadata: {name: shop}
              stringData:
                password: #@ data.values.password
              ---
              apiVersion: v1
              kind: Service
              metadata: {name: shop}
              spec:
                ports: [{port: 80000}]
      template:
      - ytt: {}
      deploy:
      - kapp: {}
