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
