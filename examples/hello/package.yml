#! What the author publishes for each version. Render it with:
#!   davit ytt -f package.yml -v version=1.0.0 -v bundle=REGISTRY/hello@sha256:...
#@ load("@ytt:data", "data")
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: PackageMetadata
metadata:
  name: hello.example.com
  namespace: kapp-controller-packaging-global
spec:
  displayName: Hello
  shortDescription: A web page that greets you
  categories: [example]
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: #@ "hello.example.com." + data.values.version
  namespace: kapp-controller-packaging-global
spec:
  refName: hello.example.com
  version: #@ data.values.version
  template:
    spec:
      fetch:
      - imgpkgBundle:
          image: #@ data.values.bundle
      template:
      - ytt:
          paths: [config/]
      - kbld:
          paths: ["-", .imgpkg/images.yml]
      deploy:
      - kapp:
          rawOptions: [--wait-timeout=2m]
