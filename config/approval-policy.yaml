# In a namespace with the label davit.dev/approval-policy, approving a plan or loosening `approval` or `upgrades` needs
# the verb `approve`. docs/approval.md describes its two values, enforce and strict.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: davit-approval
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [packaging.carvel.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [packageinstalls]
    - apiGroups: [kappctrl.k14s.io]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [apps]
  variables:
  - name: now
    expression: "has(object.spec) ? dyn(object.spec) : dyn({})"
  - name: before
    expression: "oldObject != null && has(oldObject.spec) ? dyn(oldObject.spec) : dyn({})"
  - name: rules
    expression: variables.now.?upgrades.orValue({})
  - name: oldRules
    expression: variables.before.?upgrades.orValue({})
  - name: isStrict
    expression: namespaceObject.metadata.labels['davit.dev/approval-policy'] == 'strict'
  - name: mayApprove
    expression: >-
      authorizer.group(request.resource.group).resource(request.resource.resource)
      .namespace(request.namespace).name(request.name).check('approve').allowed()
  # The controller copies an install's approval to its App. Whoever may write AppRuns gains nothing by a false name.
  - name: isRelayed
    expression: >-
      request.resource.resource == 'apps' &&
      authorizer.group('davit.dev').resource('appruns').namespace(request.namespace).check('create').allowed()
  - name: approves
    expression: >-
      variables.now.?approvedPlan.orValue('') != '' &&
      variables.now.approvedPlan != variables.before.?approvedPlan.orValue('')
  - name: changesApprover
    expression: variables.now.?approvedBy.orValue({}) != variables.before.?approvedBy.orValue({})
  - name: namesSelf
    expression: >-
      variables.now.?approvedBy.?user.orValue('') == request.userInfo.username &&
      variables.now.approvedBy.plan == variables.now.?approvedPlan.orValue('')
  - name: steps
    expression: "{'': -1, 'Any': 0, 'Major': 1, 'Minor': 2}"
  - name: loosened
    expression: >-
      (variables.before.?approval.orValue('') == 'Manual' && variables.now.?approval.orValue('') != 'Manual'
        ? ['approval'] : []) +
      (has(variables.oldRules.minimumAge) && (!has(variables.rules.minimumAge) ||
          duration(variables.rules.minimumAge) < duration(variables.oldRules.minimumAge))
        ? ['upgrades.minimumAge'] : []) +
      (variables.steps[variables.rules.?step.orValue('')] < variables.steps[variables.oldRules.?step.orValue('')]
        ? ['upgrades.step'] : []) +
      (size(variables.oldRules.?windows.orValue([])) > 0 && (size(variables.rules.?windows.orValue([])) == 0 ||
          !variables.rules.windows.all(window, variables.oldRules.windows.exists(old,
            window.schedule == old.schedule && window.?timeZone.orValue('') == old.?timeZone.orValue('') &&
            duration(window.duration) <= duration(old.duration))))
        ? ['upgrades.windows'] : []) +
      (!variables.oldRules.?freezes.orValue([]).all(old, variables.rules.?freezes.orValue([]).exists(freeze,
          timestamp(freeze.from) <= timestamp(old.from) && timestamp(freeze.until) >= timestamp(old.until)))
        ? ['upgrades.freezes'] : [])
  # These replace the controller's defaults, which a policy cannot see.
  - name: overrides
    expression: >-
      (has(variables.rules.minimumAge) && !has(variables.oldRules.minimumAge)) ||
      (variables.rules.?step.orValue('Minor') != 'Minor' && !has(variables.oldRules.step)) ||
      (size(variables.rules.?windows.orValue([])) > 0 && size(variables.oldRules.?windows.orValue([])) == 0)
  # The controller replaces the rules of an App with those of the install that owns it.
  - name: gainsOwner
    expression: >-
      request.resource.resource == 'apps' && oldObject != null &&
      (variables.before.?approval.orValue('') == 'Manual' || has(variables.before.upgrades)) &&
      !dyn(object).metadata.?ownerReferences.orValue([]).all(owner,
        dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(old, old.uid == owner.uid))
  validations:
  - expression: "!variables.gainsOwner || variables.mayApprove"
    message: giving an owner to an App that has spec.approval or spec.upgrades needs the verb approve on this resource
    reason: Forbidden
  - expression: "!(variables.approves || variables.changesApprover) || variables.mayApprove"
    message: setting spec.approvedPlan or spec.approvedBy needs the verb approve on this resource
    reason: Forbidden
  - expression: size(variables.loosened) == 0 || variables.mayApprove
    messageExpression: "'loosening spec.' + variables.loosened[0] + ' needs the verb approve on this resource'"
    reason: Forbidden
  - expression: "!variables.isStrict || !variables.overrides || variables.mayApprove"
    message: replacing the cluster's defaults for spec.upgrades needs the verb approve on this resource
    reason: Forbidden
  # A name that is left over from an earlier approval must not be taken for this one's.
  - expression: >-
      !has(variables.now.approvedBy) || variables.namesSelf ||
      !(variables.changesApprover || (variables.approves && variables.now.approvedBy.plan == variables.now.approvedPlan)) ||
      variables.isRelayed
    messageExpression: >-
      'spec.approvedBy must have your own name as user, which is ' + request.userInfo.username +
      ', and spec.approvedPlan as plan'
    reason: Forbidden
  - expression: >-
      !variables.isStrict || variables.now.?approvedPlan.orValue('') == '' ||
      !(variables.approves || variables.changesApprover) || variables.namesSelf || variables.isRelayed
    message: an approval here must name who gives it; use davit approve, or set spec.approvedBy too
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-approval
spec:
  policyName: davit-approval
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: davit.dev/approval-policy, operator: Exists}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: davit-stage-approval
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [davit.dev]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [installsets]
  variables:
  - name: mayApprove
    expression: >-
      authorizer.group('davit.dev').resource('installsets')
      .namespace(request.namespace).name(request.name).check('approve').allowed()
  validations:
  - expression: >-
      !has(object.spec.approved) || object.spec.?approved == oldObject.spec.?approved || variables.mayApprove
    message: setting spec.approved needs the verb approve on this resource
    reason: Forbidden
  # A stage that is put before a manual one would take its targets.
  - expression: >-
      !oldObject.spec.?stages.orValue([]).exists(stage, stage.?approval.orValue('') == 'Manual') ||
      object.spec.?stages == oldObject.spec.?stages || variables.mayApprove
    message: changing stages of which one needs approval needs the verb approve on this resource
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-stage-approval
spec:
  policyName: davit-stage-approval
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: davit.dev/approval-policy, operator: Exists}
---
# Bind this beside edit, which lets a user patch an install and not approve it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-approver
rules:
- apiGroups: [packaging.carvel.dev]
  resources: [packageinstalls]
  verbs: [approve]
- apiGroups: [kappctrl.k14s.io]
  resources: [apps]
  verbs: [approve]
- apiGroups: [davit.dev]
  resources: [installsets]
  verbs: [approve]
