# `davit package push` publishes bundle/, and prints these two with the bundle's digest and the values' schema.
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: PackageMetadata
metadata:
  name: {ref_name}
spec:
  displayName: {display_name}
  shortDescription: {description}
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
spec:
  refName: {ref_name}
  version: {version}
  template:
    spec:
      fetch:
      - imgpkgBundle: {} # With no image, this is bundle/.
      template:
{step}
      - kbld:
          paths: ["-", .imgpkg/images.yml]
      deploy:
      - kapp: {}
      restartOnConfigChange: true # Pods restart when a ConfigMap or Secret that they read changes.
