# The agent, for a workload cluster. `atoll join` prints this together with the Secret that holds its token.
# Generated from its chart by `ATOLL_REGENERATE=1 cargo test plain_manifests`.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "atoll-agent"
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # Its Secrets are state that nothing can make again.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: atoll-agent
  namespace: "atoll-agent"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: atoll-agent
rules:
  # An application may hold any kind, and roles that grant anything.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind, escalate]
  # It applies as atoll:tenant:NAME, which RBAC cannot narrow to a prefix.
  - apiGroups: [""]
    resources: [users]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: atoll-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: atoll-agent}
subjects:
  - {kind: ServiceAccount, name: atoll-agent, namespace: "atoll-agent"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: atoll-agent
  namespace: "atoll-agent"
spec:
  # A second would be taken for a clone.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: atoll-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: atoll-agent
    spec:
      serviceAccountName: atoll-agent
      enableServiceLinks: false
      imagePullSecrets: []
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: "atoll-agent:0.1.0"
          args:
            - "--log-format=json"
            - "--probe-listen=0.0.0.0:8080"
          env:
            - name: ATOLL_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
          resources: {"requests":{"cpu":"20m","memory":"48Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
