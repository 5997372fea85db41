apiVersion: atoll.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: europe
spec:
  match:
    regions: [eu-central-1, eu-west-1]
