apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit
  namespace: davit-system
---
# No right to write workloads: each App deploys as its own account. docs/security.md says what this role does allow.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit
rules:
# To watch whatever kinds Apps deploy, and to read their Secrets and ConfigMaps.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create]
# To put a finalizer on the accounts and rights that `davit install` made, and to uninstall as an account that is going.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [patch, impersonate]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings, clusterroles, clusterrolebindings]
  verbs: [patch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [kappctrl.k14s.io, packaging.carvel.dev, data.packaging.carvel.dev]
  resources: ["*"]
  verbs: [create, update, patch, delete]
# To pass an install's approvals and policy on to its App, where the approval policy is on.
- apiGroups: [kappctrl.k14s.io]
  resources: [apps]
  verbs: [approve]
- apiGroups: [davit.dev]
  resources: ["*"]
  verbs: [create, update, patch, delete, deletecollection]
# For stored renders, the output of runs, and placeholder registry credentials.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit}
subjects:
- {kind: ServiceAccount, name: davit, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-leases
  namespace: davit-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-leases
  namespace: davit-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-leases}
subjects:
- {kind: ServiceAccount, name: davit, namespace: davit-system}
