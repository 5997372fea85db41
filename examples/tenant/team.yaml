# A team that may deploy its own manifests to the clusters in Europe, in its own namespaces there.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: atoll.dev/v1alpha1
kind: Tenant
metadata:
  name: team-a
spec:
  namespaces: [team-a]
  clusters: {expression: "cluster.region.startsWith('eu-')"}
  targetNamespaces: [team-a, team-a-*]
  clusterRole: admin
  sources: [inline, "https://git.example.com/team-a/*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: editors
  namespace: team-a
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: atoll-editor}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-a}
