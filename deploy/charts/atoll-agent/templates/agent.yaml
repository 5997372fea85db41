{{- $namespace := include "atoll-agent.namespace" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: atoll-agent
  namespace: {{ quote $namespace }}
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
  - {kind: ServiceAccount, name: atoll-agent, namespace: {{ quote $namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: atoll-agent
  namespace: {{ quote $namespace }}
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
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: atoll-agent
      enableServiceLinks: false
      imagePullSecrets: {{ include "atoll-agent.pullSecrets" . }}
      {{- include "atoll-agent.scheduling" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: {{ include "atoll-agent.image" (list . .Values.image.agent) | quote }}
          args:
            {{- with .Values.clusterName }}
            - {{ printf "--cluster-name=%s" . | quote }}
            {{- end }}
            {{- range $flag, $value := mergeOverwrite (dict "probe-listen" "0.0.0.0:8080") (.Values.flags | default dict) }}
            - {{ printf "--%s=%s" $flag (toJson $value | trimAll "\"") | quote }}
            {{- end }}
          env:
            - name: ATOLL_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with .Values.proxy.url }}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.proxy.except }}
            - {name: NO_PROXY, value: {{ join "," . | quote }}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
