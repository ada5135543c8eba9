# These add davit's kinds to the built-in roles view, edit and admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [kappctrl.k14s.io]
  resources: [apps]
  verbs: [get, list, watch]
- apiGroups: [packaging.carvel.dev]
  resources: [packageinstalls, packagerepositories]
  verbs: [get, list, watch]
- apiGroups: [data.packaging.carvel.dev]
  resources: [packages, packagemetadatas]
  verbs: [get, list, watch]
- apiGroups: [davit.dev]
  resources: [appruns, installsets, notifiers]
  verbs: [get, list, watch]
---
# An App can use any account and Secret in its namespace, as can whoever has edit there. Status and AppRuns are the
# controller's record, so only it writes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [kappctrl.k14s.io]
  resources: [apps]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [packaging.carvel.dev]
  resources: [packageinstalls, packagerepositories]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [data.packaging.carvel.dev]
  resources: [packages, packagemetadatas]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [davit.dev]
  resources: [installsets, notifiers]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# An install with spec.offerTo shows its name, package and version to everyone, so that their CLI finds it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-offers
rules:
- apiGroups: [davit.dev]
  resources: [installoffers]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-offers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-offers}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# For the account of an InstallSet. It is as strong as the accounts in the namespaces where it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-install-set
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list]
- apiGroups: [packaging.carvel.dev]
  resources: [packageinstalls]
  verbs: [create, update, delete]
# To read values and find kubeconfigs beside the set, and to keep copies of values beside each install.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, create, patch, delete]
