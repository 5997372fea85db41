# A revision goes first to the clusters labelled ring=canary. If they are not healthy in time, it is rolled back.
# Otherwise it soaks there, waits for `atoll approve checkout`, and then takes one region after another.
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: checkout
spec:
  targetNamespace: checkout
  placement:
    match: {all: true}
  rollout:
    stages:
      - {name: canary, match: {labels: {matchLabels: {ring: canary}}}, soak: 1m}
      - {name: rest, match: {all: true}, oneAtATime: region, approval: true}
    timeout: 2m
    onFailure: Rollback
  sources:
    - manifests:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            selector: {matchLabels: {app: web}}
            template:
              metadata: {labels: {app: web}}
              spec:
                containers: [{name: web, image: "registry.example.com/checkout:1"}]
