# Makes the API server refuse to delete a PackageInstall or an App that has spec.protected.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: davit-protected
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [packaging.carvel.dev], apiVersions: ["*"], operations: [DELETE], resources: [packageinstalls]}
    - {apiGroups: [kappctrl.k14s.io], apiVersions: ["*"], operations: [DELETE], resources: [apps]}
  validations:
  - expression: "!has(oldObject.spec) || !has(oldObject.spec.protected) || !oldObject.spec.protected"
    messageExpression: "oldObject.metadata.name + ' is protected; set spec.protected to false, and then delete it'"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-protected
spec:
  policyName: davit-protected
  validationActions: [Deny]
---
# The same for the account, roles and bindings that were made for such an install. The controller marks them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: davit-protected-rights
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: davit.dev/created-for, operator: Exists}
    resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [serviceaccounts]}
    - apiGroups: [rbac.authorization.k8s.io]
      apiVersions: ["*"]
      operations: [DELETE]
      resources: [roles, rolebindings, clusterroles, clusterrolebindings]
  validations:
  - expression: "!has(oldObject.metadata.finalizers) || !('davit.dev/protected' in oldObject.metadata.finalizers)"
    messageExpression: "oldObject.metadata.name + ' serves a protected install; set its spec.protected to false first'"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-protected-rights
spec:
  policyName: davit-protected-rights
  validationActions: [Deny]
