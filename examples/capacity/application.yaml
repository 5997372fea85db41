# Twelve replicas, in proportion to the room that each cluster has. Scaling moves only the difference.
#
#   atoll schedule -f ../fleet.yaml -f application.yaml
apiVersion: atoll.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: capacity
spec:
  match: {all: true}
  divide: {by: Capacity}
---
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: capacity
spec:
  placementPolicy: capacity
  targetNamespace: capacity
  replicas: 12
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
                      requests: {cpu: "1", memory: 256Mi}
