# Who may do what on the hub: admission policies, and roles to bind people to.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: atoll-records
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [atoll.dev]
        apiVersions: ["*"]
        resources: [revisions, deliveries, deliveries/status, approvals/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-hub-or-a-restore
      expression: >-
        request.userInfo.username != 'system:serviceaccount:atoll-system:atoll-hub'
        && !('atoll:restorers' in request.userInfo.groups)
  validations:
    # Taking the finalizer off one that is being deleted stays possible, for when the hub is gone.
    - expression: >-
        request.operation == 'UPDATE' && (!has(request.subResource) || request.subResource == '')
        && has(oldObject.metadata.deletionTimestamp) && object.spec == oldObject.spec
      message: only the hub writes this; a restore needs the group atoll:restorers
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: atoll-records
spec:
  policyName: atoll-records
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: atoll-approvals
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [atoll.dev]
        apiVersions: ["*"]
        resources: [approvals]
        operations: [CREATE]
  matchConditions:
    - name: not-the-hub-or-a-restore
      expression: >-
        request.userInfo.username != 'system:serviceaccount:atoll-system:atoll-hub'
        && !('atoll:restorers' in request.userInfo.groups)
  validations:
    - expression: object.spec.approver == request.userInfo.username
      messageExpression: "'spec.approver must be whoever makes the Approval: ' + request.userInfo.username"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: atoll-approvals
spec:
  policyName: atoll-approvals
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: atoll-previews
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [atoll.dev]
        apiVersions: ["*"]
        resources: [plans]
        operations: [CREATE]
  validations:
    # A preview reads sources with the namespace's credentials, and objects with its Tenant's rights.
    - expression: >-
        !has(object.spec.preview)
        || authorizer.group('atoll.dev').resource('applications').namespace(request.namespace).check('create').allowed()
      message: a preview needs the right to create Applications in this namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: atoll-previews
spec:
  policyName: atoll-previews
  validationActions: [Deny]
---
# Bind it in a team's namespace. Plans are for `atoll explain`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: atoll-viewer
rules:
  - apiGroups: [atoll.dev]
    resources: [applications, approvals, deliveries, holds, placementpolicies, plans, revisions]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  - apiGroups: [atoll.dev]
    resources: [plans]
    verbs: [create, delete]
---
# Bind it in a team's namespace. It cannot approve. Secrets are for uploads, credentials and large previews.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: atoll-editor
rules:
  - apiGroups: [atoll.dev]
    resources: [applications, approvals, deliveries, holds, placementpolicies, plans, revisions]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  - apiGroups: [atoll.dev]
    resources: [plans]
    verbs: [create, delete]
  - apiGroups: [atoll.dev]
    resources: [applications, holds, placementpolicies]
    verbs: [create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch]
---
# Bind it in a team's namespace. It cannot edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: atoll-approver
rules:
  - apiGroups: [atoll.dev]
    resources: [applications, approvals, deliveries, holds, placementpolicies, plans, revisions]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  - apiGroups: [atoll.dev]
    resources: [plans]
    verbs: [create, delete]
  - apiGroups: [atoll.dev]
    resources: [approvals]
    verbs: [create]
---
# Bind it across the cluster, for `atoll clusters` and for `atoll status` to know which clusters can be reached.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: atoll-fleet-viewer
rules:
  - apiGroups: [atoll.dev]
    resources: [clusters, tenants]
    verbs: [get, list, watch]
---
# For putting a backup back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: atoll-restore
rules:
  - apiGroups: [atoll.dev]
    resources: ["*"]
    verbs: [get, list, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: atoll-restore
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: atoll-restore}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "atoll:restorers"}
