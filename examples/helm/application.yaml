# A chart from a repository, with a value that differs by cluster. To use the folder `chart` with no repository:
#   atoll deploy shop -f examples/helm/chart --policy europe
#   atoll render -f examples/fleet.yaml -f examples/helm --cluster fra-1 --source shop=examples/helm/chart
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: shop
spec:
  sources:
    - name: shop
      helm:
        repo: https://charts.example.com    # or oci://registry.example.com/team
        chart: shop
        version: 1.x
        values: {replicas: 2}
  overrides:
    - match: {all: true}
      helmValues: {region: "${cluster.region}"}
  targetNamespace: shop
  placement:
    match: {all: true}
