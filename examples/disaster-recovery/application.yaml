# Frankfurt runs it. If Frankfurt is silent for 30 seconds it moves to Ireland, or failing that to Virginia, and it moves
# back once Frankfurt has been steady for ten minutes.
#
#   atoll schedule -f ../fleet.yaml -f application.yaml --lose region=eu-central-1 --unattended
apiVersion: atoll.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: disaster-recovery
spec:
  match:
    regions: [eu-central-1]
  fallback:
    - match: {regions: [eu-west-1]}
    - match: {regions: [us-east-1]}
  failover: {after: 30s, failback: 10m}
---
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: disaster-recovery
spec:
  placementPolicy: disaster-recovery
  targetNamespace: disaster-recovery
  replicas: 4
  sources:
    - manifests:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            selector:
              matchLabels: {app: web}
            template:
              metadata:
                labels: {app: web}
              spec:
                containers:
                  - name: web
                    image: nginx:1.29
                    resources:
                      requests: {cpu: 250m, memory: 256Mi}
