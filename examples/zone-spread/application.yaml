# Four replicas over three named zones. Pods are confined to those zones, and spread over them inside each cluster.
#
#   atoll schedule -f ../fleet.yaml -f application.yaml --lose zone=eu-central-1a
apiVersion: atoll.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: zone-spread
spec:
  match:
    zones: [eu-central-1a, eu-central-1b, eu-west-1a]
  spread:
    - {by: zone, minDomains: 3}
---
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: zone-spread
spec:
  placementPolicy: zone-spread
  targetNamespace: zone-spread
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
