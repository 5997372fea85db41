# The same guard rails on every cluster, present and future, in one object that a GitOps tool can own:
#
#   kubectl apply -f application.yaml
#   kubectl wait --for=condition=Ready atollapp/baseline
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: baseline
spec:
  placement:
    match: {all: true}
  targetNamespace: batch
  # Deleting this Application leaves the objects where they are.
  deletionPolicy: Orphan
  sources:
    - manifests:
        - apiVersion: v1
          kind: LimitRange
          metadata: {name: defaults}
          spec:
            limits:
              - type: Container
                defaultRequest: {cpu: 100m, memory: 128Mi}
        - apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: deny-ingress}
          spec:
            podSelector: {}
            policyTypes: [Ingress]
