# What a platform team applies: an account with the rights that the package needs, values, and the install.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hello-installer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hello-installer
rules:
# ConfigMaps are always needed: the App's state is one.
- apiGroups: [""]
  resources: [configmaps, services]
  verbs: [get, list, create, update, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hello-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hello-installer}
subjects:
- {kind: ServiceAccount, name: hello-installer}
---
apiVersion: v1
kind: Secret
metadata:
  name: hello-values
stringData:
  values.yml: |
    audience: platform team
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: hello
spec:
  serviceAccountName: hello-installer
  packageRef:
    refName: hello.example.com
    versionSelection:
      constraints: ^1.0.0
  values:
  - secretRef: {name: hello-values}
