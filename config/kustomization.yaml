apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespaces.yaml
- crds.yaml
- rbac.yaml
- user-roles.yaml
- protection.yaml
- approval-policy.yaml
- deployment.yaml
