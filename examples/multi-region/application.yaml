# Six replicas that outlast the loss of any region with nothing having to move: each of three regions runs three.
#
#   atoll schedule -f ../fleet.yaml -f application.yaml --lose region=eu-west-1 --unattended
apiVersion: atoll.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: multi-region
spec:
  match: {all: true}
  spread:
    - {by: region, minDomains: 2}
  divide: {evenAcross: region, headroom: true}
---
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: multi-region
spec:
  placementPolicy: multi-region
  targetNamespace: multi-region
  replicas: 6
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
